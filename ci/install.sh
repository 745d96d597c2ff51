#!/usr/bin/env bash
# Installs what ci/check.sh needs on Debian 12, besides Rust. It needs root if anything is missing.
# Kernels, emulators and the standard library's source are fetched by `cargo xtask` into its cache.
set -euo pipefail

packages=(
  binutils cpio g++ gcc libc6-dev make
  golang-go linux-perf nodejs perl python3 xz-utils # independent witnesses for the tests
  strace # injects faults
  valgrind
  iproute2 openmpi-bin # launches ranks, in a network of their own
  gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  gcc-powerpc64le-linux-gnu libc6-dev-ppc64el-cross
)

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
fi

tools=${XDG_CACHE_HOME:-$HOME/.cache}/pmukit-xtask/tools
if [ ! -x "$tools/bin/cargo-deny" ]; then
  # conda-forge's build saves minutes of compiling.
  micromamba create --quiet --yes --prefix "$tools" --channel conda-forge --no-deps cargo-deny=0.19 ||
    cargo install --debug --locked --root "$tools" cargo-deny@0.19.0
fi

#!/usr/bin/env bash
# Everything that a change must pass. A failed step does not stop the later ones.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

if [ -z "${PMUKIT_REFERENCE_DATA:-}" ] && [ -d ../shared ]; then
  PMUKIT_REFERENCE_DATA=$(realpath ../shared)
  export PMUKIT_REFERENCE_DATA
fi
if [ "${CI:-}" = true ]; then
  # Dependencies and standard libraries outlive the clone. Our own crates are always built afresh,
  # or Cargo would trust what another clone left merely because it is newer.
  export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/pmukit-xtask/target}
  export CARGO_INCREMENTAL=0
  git ls-files -z | xargs -0 touch --no-create
fi

PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/pmukit-xtask/tools/bin

summary=() status=0
step() {
  echo "=== $*"
  local started=$SECONDS outcome=ok
  "$@" || { outcome=FAILED; status=1; }
  summary+=("$(printf '%-6s %4d s  %s' "$outcome" $((SECONDS - started)) "$*")")
}

step cargo test --workspace --locked --no-fail-fast
step cargo fmt --all --check
step cargo clippy --workspace --all-targets -- -D warnings
step cargo check
step cargo check --package pmukit
step cargo check --manifest-path fuzz/Cargo.toml
step env RUSTDOCFLAGS=-Dwarnings cargo doc --workspace --no-deps
step cargo deny check licenses
step cargo package --workspace --allow-dirty --no-verify --quiet
step cargo xtask codegen --check
step cargo xtask api
step cargo xtask outside
step cargo xtask cross
for guest in arm64 ppc64 x86; do
  step cargo xtask vm "$guest"
done
step cargo xtask vm bochs --cpu alderlake --cpu sapphirerapids-guest --cpu zen4

printf '%s\n' '=== Summary' "${summary[@]}"
exit $status

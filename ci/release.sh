#!/usr/bin/env bash
# What a release must also pass, too slow for every change. It checks the last commit.
set -euo pipefail
cd "$(dirname "$0")/.."

# Cargo never refreshes a package that it has unpacked, so each run needs a folder of its own.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=$work/target
git clone --quiet . "$work/clone"
cd "$work/clone"

counts() { (cd / && "$1/bin/pmukit" stat --strict -e page-faults -- true); }

echo "=== Every package builds from its archive"
cargo package --workspace --quiet

echo "=== The command installs from the archives"
mkdir "$work/unpacked"
patches=()
for crate in crates/*; do
  name=${crate#crates/}
  tar -xzf "$CARGO_TARGET_DIR/package/$name"-[0-9]*.crate -C "$work/unpacked"
  folder=$(echo "$work/unpacked/$name"-[0-9]*)
  patches+=(--config "patch.crates-io.$name.path='$folder'")
done
cargo install --quiet --debug "${patches[@]}" --root "$work/from-archives" --path "$work"/unpacked/pmukit-cli-[0-9]*
counts "$work/from-archives"

echo "=== The command installs from a git URL"
cargo install --quiet --debug --locked --root "$work/from-git" --git "file://$work/clone" pmukit-cli
counts "$work/from-git"

echo "=== The oldest supported Rust compiles it"
oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
micromamba create --quiet --yes --prefix "$work/rust" --channel conda-forge --no-deps \
  "rust=$oldest" "rust-std-x86_64-unknown-linux-gnu=$oldest"
RUSTC=$work/rust/bin/rustc cargo check --quiet --workspace
echo "=== Ready"

#!/usr/bin/env bash
# Fuzzes the named targets, or all of them, one at a time, for FUZZ_SECONDS each.
set -uo pipefail
cd "$(dirname "$0")" || exit

# cargo-fuzz passes flags that a stable compiler takes only with this.
export RUSTC_BOOTSTRAP=1

status=0
for target in ${*:-$(cargo fuzz list)}; do
  mkdir -p "corpus/$target"
  # The parsers are safe Rust, so a sanitizer would find nothing that their checks do not.
  cargo fuzz run --dev --sanitizer none "$target" "corpus/$target" "seeds/$target" -- \
    -max_total_time="${FUZZ_SECONDS:-120}" -max_len=4096 -timeout=10 -rss_limit_mb=1024 \
    -print_final_stats=1 || status=1
done
exit $status

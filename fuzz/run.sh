#!/usr/bin/env bash
# Builds the fuzz targets and runs each one. See README.md.
#
#     fuzz/run.sh [SECONDS [TARGET…]]
set -euo pipefail
shopt -s globstar nullglob
cd "$(dirname "$0")"

seconds=${1:-120}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(cargo fuzz list)
build=${FUZZ_TARGET_DIR:-$PWD/target}

# The same versions as the product's.
[ Cargo.lock -nt ../Cargo.lock ] || cp ../Cargo.lock .
cargo fuzz build --dev --sanitizer none --codegen-units 16 --target-dir "$build"
binaries=$build/$(rustc --print host-tuple)/debug

# The repository's own examples are the best first inputs.
seeds() {
    case $1 in
        bundle) echo ../examples/**/result-bundle.json ;;
        junit) echo ../tests/fixtures/**/*.xml ;;
        plan) echo ../plans/*.kdl ;;
        policy) echo ../policy/*.{kdl,yaml} ;;
    esac
    echo seeds/"$1"/*
}

failed=()
for target in "${targets[@]}"; do
    mkdir -p "corpus/$target" "artifacts/$target"
    for seed in $(seeds "$target"); do cp "$seed" "corpus/$target/"; done
    # An input can name any path or host, so a target gets no network and none of the user's files.
    bwrap --unshare-all --die-with-parent --clearenv --setenv RUST_BACKTRACE 1 \
        --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp \
        --ro-bind "$binaries/$target" /target --bind "corpus/$target" /corpus --bind "artifacts/$target" /artifacts \
        /target /corpus -artifact_prefix=/artifacts/ -max_total_time="$seconds" -max_len=16384 -timeout=60 \
        -print_final_stats=1 >"artifacts/$target.log" 2>&1 || failed+=("$target")
    echo "$target: $(grep -a '^#[0-9]' "artifacts/$target.log" | tail -n 1)"
done
[ ${#failed[@]} -eq 0 ] || { echo "findings in fuzz/artifacts for: ${failed[*]}" >&2; exit 1; }

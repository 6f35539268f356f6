#!/bin/sh
# run.sh SECONDS TARGET...: fuzzes each in turn, from the folder in which the fuzzer was built.
# Corpora are kept there for the next run.
set -eu
seconds=$1
shift
TMPDIR=$(mktemp -d /dev/shm/oldflame-XXXXXX)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR UBSAN_OPTIONS=print_stacktrace=1
status=0
for target; do
    mkdir -p "corpus/$target" findings
    if FUZZ_TARGET=$target FUZZ_CORPUS=corpus/$target tests/fuzz/fuzzer -max_total_time="$seconds" \
        -timeout=10 -malloc_limit_mb=512 -print_funcs=0 -artifact_prefix="findings/$target-" \
        "corpus/$target" 2>"$target.log"; then
        echo "$target: $(tail -n 1 "$target.log")"
    else
        grep -v '^#[0-9]' "$target.log" | tail -n 100
        echo "$target: FAILED; see $PWD/$target.log"
        status=1
    fi
done
exit $status

# shellcheck shell=bash
# Adds up the results of several test runs.

passed=0 failed=0 failures=() omissions=()

failure() {
    failed=$((failed + ${2:-1}))
    failures+=("$1")
}

# CI must run everything, so there an omission is a failure.
not_run() {
    if [[ ${CI:-} == true ]]; then failure "could not run $1"; else omissions+=("$1"); fi
}

# tally TITLE COMMAND...: runs it and reads the closing lines of libtest and of the system tests.
tally() {
    local title=$1 log status good bad bad_here=0 line
    shift
    say "$title (${SECONDS}s)"
    log=$(mktemp)
    "$@" | tee "$log"
    status=${PIPESTATUS[0]}
    while read -r good bad; do
        passed=$((passed + good)) bad_here=$((bad_here + bad))
    done < <(sed -En 's/^(test result: [a-zA-Z]+\. )?([0-9]+) passed[,;] ([0-9]+) failed.*/\2 \3/p' "$log")
    while read -r line; do omissions+=("$title, $line"); done < <(sed -n 's/^\*\*\* NOT RUN: //p' "$log")
    rm -f "$log"
    ((status == 0 && bad_here == 0)) || failure "$title" $((bad_here > 0 ? bad_here : 1))
}

close_tally() {
    ((passed + failed)) || failure "no test ran"
    say "finished in ${SECONDS}s"
    ((${#omissions[@]} == 0)) || printf '*** NOT RUN: %s\n' "${omissions[@]}"
    ((${#failures[@]} == 0)) || printf 'failed: %s\n' "${failures[@]}"
    echo "$passed passed, $failed failed"
    ((failed == 0))
}

# shellcheck shell=bash
# Adds up the results of several test runs. Needs `set -o pipefail`.

RUNS_AT_ONCE=2
passed=0 failed=0 failures=() omissions=() reports=()
titles=() logs=() pids=() idlers=

failure() {
    failed=$((failed + ${2:-1}))
    failures+=("$1")
}

# CI must run everything, so there an omission is a failure.
not_run() {
    if [[ ${CI:-} == true ]]; then failure "could not run $1"; else omissions+=("$1"); fi
}

# Jobs spend much of their time starting and waiting, so two runs share the cores. More would slow each other down.
await_turn() {
    while (($(jobs -rp | grep -cvxE "$idlers") >= RUNS_AT_ONCE)); do sleep 0.5; done
}

# start TITLE COMMAND...: runs it beside the others that were started, until `collect`.
start() {
    await_turn
    start_now "$@"
}

# start_idler TITLE COMMAND...: the same for work without timers. It takes no turn, only the time that the others leave.
start_idler() {
    start_now "$1" nice -n 19 "${@:2}"
    idlers+=${idlers:+|}$!
}

start_now() {
    local title=$1 log
    shift
    say "$title (${SECONDS}s)"
    log=$(mktemp)
    # A whole run uses every process ID several times, and the shell then forgets how an earlier holder ended.
    # So success leaves a file.
    { "$@" 2>&1 | tee "$log" && touch "$log.ok"; } &
    titles+=("$title") logs+=("$log") pids+=("$!")
}

# report TITLE LOG: how its first failed tests begin, or else how it ends.
report() {
    echo "==> $1:"
    { grep -aE -m 3 -A 15 '^(FAILED  |---- .* ----$)' "$2" || tail -n 15 "$2"; } | grep -av '^ok  ' | cut -c 1-300
}

# collect [FIRST]: waits for the started runs from that one on, and reads the closing lines of libtest and of the
# system tests.
collect() {
    local run good bad bad_here line started=${#pids[@]}
    for ((run = ${1:-0}; run < started; run++)); do
        wait "${pids[run]}" 2>/dev/null
        bad_here=0
        while read -r good bad; do
            passed=$((passed + good)) bad_here=$((bad_here + bad))
        done < <(sed -En 's/^(test result: [a-zA-Z]+\. )?([0-9]+) passed[,;] ([0-9]+) failed.*/\2 \3/p' "${logs[run]}")
        while read -r line; do
            omissions+=("${titles[run]}, $line")
        done < <(sed -n 's/^\*\*\* NOT RUN: //p' "${logs[run]}")
        if [[ ! -e ${logs[run]}.ok ]] || ((bad_here > 0)); then
            reports+=("$(report "${titles[run]}" "${logs[run]}")")
            failure "${titles[run]}" $((bad_here > 0 ? bad_here : 1))
        fi
        rm -f "${logs[run]}" "${logs[run]}.ok"
        unset 'titles[run]' 'logs[run]' 'pids[run]'
    done
}

# tally TITLE COMMAND...: runs it and counts its results.
tally() {
    start "$@"
    collect $((${#pids[@]} - 1))
}

close_tally() {
    ((passed + failed)) || failure "no test ran"
    # Thousands of lines may have followed a failure, and CI keeps only the last.
    ((${#reports[@]} == 0)) || printf '%s\n' "${reports[@]}"
    say "finished in ${SECONDS}s"
    ((${#omissions[@]} == 0)) || printf '*** NOT RUN: %s\n' "${omissions[@]}"
    ((${#failures[@]} == 0)) || printf 'failed: %s\n' "${failures[@]}"
    echo "$passed passed, $failed failed"
    ((failed == 0))
}

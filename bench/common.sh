#!/usr/bin/env bash
# Sourced by bench/run and by each of bench/parts, from the top of the tree.
# shellcheck disable=SC2034

readonly unspool=build/release/unspool work=build/release/bench
readonly native=/usr/lib/x86_64-linux-gnu
readonly llvm=$native/libLLVM-14.so.1 chromium=/usr/lib/chromium/chromium
readonly table=$work/table.md

# row COMMAND INPUT PEER OURS THEIRS UNIT: prints one row of the table, and keeps it for the end.
row() {
  awk -v command="$1" -v input="$2" -v peer="$3" -v ours="$4" -v theirs="$5" -v unit="$6" '
    function short(time) { return sprintf(time < 10 ? "%.2f %s" : time < 100 ? "%.1f %s" : "%.0f %s", time, unit) }
    BEGIN { printf "| `%s` | %s | %s | %s | %s | %.1f |\n", command, input, short(ours), peer, short(theirs), theirs / ours }' |
    tee -a "$table"
}

# measure PROGRAM ARGUMENT...: sets the array `times` to the figures that the program prints.
measure() {
  local figures
  figures=$("$@")
  mapfile -t times <<<"$figures"
}

# race ROUNDS COMMAND INPUT PEER "THE PEER'S COMMAND LINE" "OURS": see medians.c.
race() {
  measure "$work/medians" "$1" "$6" "$5"
  row "$2" "$3" "$4" "${times[@]}" ms
}

peak_memory() {
  { /usr/bin/time -f %M "$@" >/dev/null || true; } 2>&1 | tail -n 1 |
    awk '{ printf "  peak memory, mapped files included: %.1f MiB\n", $1 / 1024 }'
}

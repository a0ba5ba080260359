#!/usr/bin/env bash
# Twice a second, adds to a file the kilobytes that a process and its forks hold, if it has any.
#
#   bench/fork-memory.sh PROCESS FILE
: >"$2"
while sleep 0.5 && read -ra children < <(cat "/proc/$1/task/$1/children" 2>/dev/null && echo); do
  forks=()
  for child in "${children[@]}"; do
    [[ /proc/$child/exe -ef /proc/$1/exe ]] && forks+=("/proc/$child/smaps_rollup")
  done
  ((${#forks[@]})) && cat "/proc/$1/status" "${forks[@]}" 2>/dev/null |
    awk '/^(VmRSS|Private_Dirty):/ { total += $2 } END { print total }' >>"$2"
done

#!/usr/bin/env bash
# usage: ./dev bench growth [NODES [ROUNDS [CASE...]]]
# The engine's CPU time and memory at NODES, and at ten times that. Fails if either grows more than 12 times.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./dev build growth_benchmark
nodes=${1:-10000}
rounds=${2:-3}
cases=("${@:3}")
((${#cases[@]} > 0)) || mapfile -t cases < <(cut -f1 benchmarks/instructions.tsv)

export LC_ALL=C
status=0
printf '%-14s %8s %8s %20s %8s %8s %6s %8s\n' case s "s, 10x" "growth (range)" MiB "MiB, 10x" growth placed
for case in "${cases[@]}"; do
  pairs=$(for ((round = 0; round < rounds; round++)); do
    for size in "$nodes" $((nodes * 10)); do build/release/growth_benchmark "$case" "$size"; done | jq -cs .
  done)
  read -ra figures < <(jq -rs 'def median: sort | .[length / 2 | floor];
    map(.[1].seconds / .[0].seconds) as $growth | (.[0] | .[1].bytes / .[0].bytes) as $memory
    | [(map(.[0].seconds) | median), (map(.[1].seconds) | median), ($growth | median, min, max),
       (.[0][].bytes / 1048576), $memory, (.[0][1] | 100 * .placed / .pending),
       if [($growth | median), $memory] | max > 12 then "MISSED" else "met" end] | @tsv' <<<"$pairs")
  printf '%-14s %8.2f %8.2f %5.1f (%4.1f to %4.1f) %8.0f %8.0f %6.1f %7.1f%% %s\n' "$case" "${figures[@]}"
  [[ ${figures[-1]} == met ]] || status=1
done
exit "$status"

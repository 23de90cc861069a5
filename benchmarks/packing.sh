#!/usr/bin/env bash
# usage: ./dev bench packing [TRACES [SEEDS]]     The inflation experiment on each pod list in TRACES/openb.
# Fails unless the default policy's mean is above FGD's published one, and the default list takes under 2 s.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
traces=${1:-../shared/upstream}
seeds=${2:-10}
[[ -d $traces/openb ]] || { echo "SKIPPED: no traces in $traces: see docs/simulate.md" && exit 0; }

# Prints the summary, with the wall time of the whole command.
timed() {
  local start=$EPOCHREALTIME summary
  summary=$(build/release/muster simulate -o summary "$@")
  jq -c ". + {wall: ($EPOCHREALTIME - $start)}" <<<"$summary"
}

# From "Beware of Fragmentation" (Weng et al., 2023): the percentage of GPUs allocated at 130% load.
declare -A fgd=([default]=95.39 [gpushare60]=91.40 [gpuspec33]=94.55 [multigpu40]=96.99)

export LC_ALL=C
status=0
printf '%-12s %-14s %8s %8s %8s %12s %8s\n' "pod list" policy "mean %" lowest highest "slowest, s" FGD
for run in {default,gpushare60,gpuspec33,multigpu40}/fragmentation default/pack default/spread; do
  list=${run%/*} policy=${run#*/} verdict=
  results=$(for ((seed = 42; seed < 42 + seeds; seed++)); do
    timed -f "$traces/openb/openb_node_list_gpu_node.csv" -f "$traces/openb/openb_pod_list_$list.csv" \
      --inflate 1.3 --seed "$seed" --policy "$policy"
  done)
  read -ra figures < <(jq -rs '[(map(.gpuAllocation * 100) | add / length, min, max), (map(.wall) | max)] | @tsv' <<<"$results")
  if [[ $policy == fragmentation ]]; then
    jq -en "${figures[0]} > ${fgd[$list]} and (\"$list\" != \"default\" or ${figures[3]} < 2)" >/dev/null ||
      verdict=MISSED status=1
  fi
  printf '%-12s %-14s %8.2f %8.2f %8.2f %12.2f %8.2f %s\n' "$list" "$policy" "${figures[@]}" "${fgd[$list]}" "$verdict"
done
exit "$status"

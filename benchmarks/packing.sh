#!/usr/bin/env bash
# usage: packing.sh [TRACES [SEEDS]]
# The inflation experiment on openb, and a replay of the ITP traces. TRACES holds the folders openb and itp.
# Fails unless every seed of the default pod list allocates 95% of the GPUs in under 2 s.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
traces=${1:-../shared/upstream}
seeds=${2:-10}
[[ -d $traces/openb ]] || { echo "no traces in $traces: see docs/simulate.md" >&2 && exit 2; }

# Prints the summary, with the wall time of the whole command.
timed() {
  local start=$EPOCHREALTIME summary
  summary=$(build/release/muster simulate -o summary "$@")
  jq -c ". + {wall: ($EPOCHREALTIME - $start)}" <<<"$summary"
}

export LC_ALL=C
status=0
printf '%-12s %-14s %8s %8s %8s %12s\n' "pod list" policy "mean %" lowest highest "slowest, s"
for run in default/fragmentation default/pack default/spread {gpushare60,gpuspec33,multigpu40}/fragmentation; do
  list=${run%/*} policy=${run#*/}
  results=$(for ((seed = 42; seed < 42 + seeds; seed++)); do
    timed -f "$traces/openb/openb_node_list_gpu_node.csv" -f "$traces/openb/openb_pod_list_$list.csv" \
      --inflate 1.3 --seed "$seed" --policy "$policy"
  done)
  read -ra figures < <(jq -rs '[(map(.gpuAllocation * 100) | add / length, min, max), (map(.wall) | max)] | @tsv' <<<"$results")
  printf '%-12s %-14s %8.2f %8.2f %8.2f %12.2f\n' "$list" "$policy" "${figures[@]}"
  if [[ $run == default/fragmentation ]]; then
    jq -es "length == $seeds and all(.gpuAllocation >= 0.95 and .wall < 2)" <<<"$results" >/dev/null || status=1
  fi
done

# Each cluster has the fewest 8-GPU nodes that keep its mean load at 80% and hold its largest job.
printf '\n%-12s %6s %8s %8s %12s %8s\n' "ITP trace" nodes pods pending "p90 wait, s" "wall, s"
for run in 01/8 02/14 03/22 04/78 05/2 06/14 07/41 08/11 09/5 10/2; do
  result=$(timed -f "$traces/itp/cluster${run%/*}.csv" --nodes "${run#*/}:nvidia.com/gpu=8")
  read -ra figures < <(jq -r '[.nodes, .pods, .pending, .waitSeconds.p90, .wall] | @tsv' <<<"$result")
  printf '%-12s %6d %8d %8d %12.0f %8.2f\n' "cluster${run%/*}" "${figures[@]}"
  jq -e '.pods > 0 and .pending == 0' <<<"$result" >/dev/null || status=1
done
((status == 0)) || echo "a target was missed" >&2
exit "$status"

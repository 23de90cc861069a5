#!/usr/bin/env bash
# muster beside kube-scheduler on a real control plane: 1,000 nodes and a backlog of 10,000 pods. Exits 1 if muster
# misses a target. Arguments go to `muster bench run`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

folder=bench-results/live-$(date -u +%Y%m%dT%H%M%SZ)
build/release/muster bench run -f backlog --compare muster,kube-scheduler --dir "$folder" "$@"

verdicts=$(jq --raw-output --slurp '
  def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
  def runs(name): map(select(.scheduler == name)) | sort_by(.round);
  def ratio(figure): [runs("muster"), runs("kube-scheduler")] | transpose | map(map(figure) | .[0] / .[1]) | median;
  def verdict(met): if met then "met     " else "MISSED  " end;
  def shown: . * 100 | round / 100;
  (ratio(.podsPerSecond) | verdict(. >= 3) + "pods a second: \(shown) times that of kube-scheduler, target at least 3"),
  (ratio(.cpuSeconds / .podsScheduled) | verdict(. <= 1 / 5) + "CPU per pod: \(shown) times, target at most a fifth"),
  (ratio(.peakMemoryMib) | verdict(. <= 1 / 3) + "peak memory: \(shown) times, target at most a third"),
  (runs("muster") | verdict(all(.podsWithEvent == .podsScheduled)) + "every pod got its Scheduled event")
' "$folder"/*/result.json)
printf '\n%s\n' "$verdicts"
[[ $verdicts != *MISSED* ]]

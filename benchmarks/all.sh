#!/usr/bin/env bash
# usage: ./dev bench all [--except NAME]...
# Every benchmark in turn, at its full size. Peers come from PATH: kube-scheduler, kai-scheduler with kai-binder,
# vc-scheduler, kueue, kwok and xpk. Ends with a list of what was skipped or missed, and exits 1 if a benchmark did.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

left_out=' '
while (($# > 0)); do
  [[ $1 == --except && -x benchmarks/${2:-}.sh ]] || { echo "usage: ./dev bench all [--except NAME]..." >&2 && exit 2; }
  left_out+="$2 "
  shift 2
done

folder=bench-results/all-$(date -u +%Y%m%dT%H%M%SZ)
mkdir -p "$folder"
trap 'exit 130' INT
status=0
for script in benchmarks/*.sh; do
  name=$(basename "$script" .sh) began=$SECONDS verdict=passed
  [[ -x $script && $name != all ]] || continue
  if [[ $left_out == *" $name "* ]]; then
    printf '%-12s left out\n' "$name" >>"$folder/summary.txt"
    continue
  fi
  printf '\n== %s ==\n' "$name"
  "$script" 2>&1 | tee --ignore-interrupts "$folder/$name.log" || verdict="FAILED (exit $?)" status=1
  {
    printf '%-12s %s in %d s\n' "$name" "$verdict" $((SECONDS - began))
    sed -En 's/^.*(SKIPPED|MISSED).*$/    &/p' "$folder/$name.log"
  } >>"$folder/summary.txt"
done
printf '\n== all: the output of each is in %s ==\n' "$folder"
cat "$folder/summary.txt"
exit "$status"

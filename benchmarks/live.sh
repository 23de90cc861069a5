#!/usr/bin/env bash
# usage: ./dev bench live [backlog] [steady] [gangs] [--repeats N] [--nodes N] [--pods N] [--dir FOLDER] [FLAG...]
# muster beside kube-scheduler, KAI and Volcano on real control planes. Prints each figure with its target, writes them
# to figures.json, and exits 1 if one is missed. Other flags go to `muster bench run`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

parts=() flags=() repeats=3 nodes='' pods='' folder=bench-results/live-$(date -u +%Y%m%dT%H%M%SZ)
while [[ ${1:-} =~ ^(backlog|steady|gangs)$ ]]; do parts+=("$1") && shift; done
((${#parts[@]} > 0)) || parts=(backlog steady gangs)
while (($# > 0)); do
  [[ ! $1 =~ ^(--(repeats|nodes|node-count|pods|job-count|dir))=(.*) ]] || set -- "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]}" "${@:2}"
  case $1 in
    --repeats) repeats=${2:?$1 needs a number} && shift ;;
    --nodes | --node-count) nodes=${2:?$1 needs a number} && shift ;;
    --pods | --job-count) pods=${2:?$1 needs a number} && shift ;;
    --dir) folder=${2:?$1 needs a folder} && shift ;;
    *) flags+=("$1") ;;
  esac
  shift
done
for number in "$repeats" "${nodes:-1}" "${pods:-1}"; do
  [[ $number =~ ^[1-9][0-9]*$ ]] || { echo "\"$number\" is not a number above 0" >&2 && exit 2; }
done

# usage: enter PEER PROGRAM...     Adds it to $schedulers, if it is installed.
enter() {
  local program
  for program in "${@:2}"; do
    command -v "$program" >/dev/null || { echo "SKIPPED $1 in $part: $program is not on PATH" && return; }
  done
  schedulers+=,$1
}

# usage: compare NAME FLAG...     A run that falls short still leaves its figures.
status=0
compare() {
  echo
  "${MUSTER:-build/release/muster}" bench run --name "$1" --dir "$folder/$1" --compare "$schedulers" \
    --repeats "$repeats" "${@:2}" "${flags[@]}" || status=$?
  ((status < 2)) || exit "$status"
}

# Ctrl-C ends the run in hand, which saves what it has, and then the rest.
trap 'exit 130' INT
for part in "${parts[@]}"; do
  schedulers=muster
  case $part in
    backlog)
      enter kube-scheduler kube-scheduler
      compare backlog -f backlog --node-count "${nodes:-5000}" --job-count "${pods:-20000}"
      ;;
    steady)
      enter kube-scheduler kube-scheduler
      compare steady -f steady --node-count "${nodes:-1000}" --job-count "${pods:-2000}" --ceiling=false
      ;;
    gangs)
      enter kai kai-scheduler kai-binder
      enter volcano vc-scheduler
      for size in 8 512; do
        compare "gangs-of-$size" -f gang-backlog --node-count "${nodes:-1000}" --gang-size "$size" \
          --job-count $(((${pods:-4096} + size - 1) / size))
      done
      ;;
  esac
done

shopt -s nullglob
results=("$folder"/*/*/result.json)
((${#results[@]} > 0)) || exit 1
jq --slurp --from-file benchmarks/live.jq "${results[@]}" >"$folder/figures.json"
echo
jq --raw-output '.[].line' "$folder/figures.json"
echo "wrote $folder/figures.json"
jq --exit-status 'all(.verdict != "MISSED")' "$folder/figures.json" >/dev/null || status=1
exit "$status"

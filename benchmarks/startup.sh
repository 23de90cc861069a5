#!/usr/bin/env bash
# usage: ./dev bench startup [RUNS]     How long commands that call no cloud take, beside xpk if it is on PATH.
# Exits 1 if one of muster's fails.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
runs=${1:-40}

# xpk looks for gcloud and for credentials. Here it finds a home of its own, no gcloud, and no network.
if [[ -z ${STARTUP_HOME:-} ]]; then
  STARTUP_HOME=$(mktemp -d)
  export STARTUP_HOME
  trap 'rm -rf "$STARTUP_HOME"' EXIT
  unshare --map-root-user --net "$PWD/benchmarks/startup.sh" "$runs"
  exit
fi
mkdir "$STARTUP_HOME/bin"
ln -s "${MUSTER:-$PWD/build/release/muster}" "$STARTUP_HOME/bin/muster"
if xpk=$(command -v xpk); then
  ln -s "$xpk" "$STARTUP_HOME/bin/xpk"
  # It first checks that its tools answer. These do so at once, which flatters it.
  for tool in gcloud kubectl docker; do ln -s "$(type -P true)" "$STARTUP_HOME/bin/$tool"; done
else
  echo "SKIPPED: xpk is not on PATH, so muster is measured alone" >&2
fi

# usage: median_ms RUNS COMMAND...     From start to exit, after one run to warm up. Prints "-" if the command fails.
median_ms() (
  sort=$(command -v sort)
  unset KUBECONFIG XDG_CONFIG_HOME XDG_STATE_HOME
  export HOME=$STARTUP_HOME PATH=$STARTUP_HOME/bin
  cd "$HOME"
  "${@:2}" &>/dev/null || { echo - && exit; }
  mapfile -t times < <(for ((run = 0; run < $1; ++run)); do
    start=${EPOCHREALTIME/[.,]/}
    "${@:2}" &>/dev/null
    echo $((${EPOCHREALTIME/[.,]/} - start))
  done | "$sort" -n)
  echo "$((times[$1 / 2] / 1000)).$((times[$1 / 2] / 100 % 10))"
)

where="--project p --zone us-central1-a --cluster c --tpu-type v5litepod-16 --num-slices 2 --dry-run"
status=0
printf '%-28s %10s %10s\n' COMMAND 'MUSTER MS' 'XPK MS'
for line in version --help "workload create --help" "config set zone us-central1-a" "config get zone" devices \
  "workload create --workload w --command true --docker-image i $where" "cluster create --spot $where"; do
  read -ra words <<<"$line"
  ours=$(median_ms "$runs" muster "${words[@]}")
  theirs=-
  [[ -z $xpk ]] || theirs=$(median_ms 3 xpk "${words[@]}")
  [[ $line != *--dry-run ]] || line="${words[0]} ${words[1]} --dry-run"
  [[ $ours != - ]] || status=1
  printf '%-28s %10s %10s\n' "$line" "$ours" "$theirs"
done
exit "$status"

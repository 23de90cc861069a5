#!/usr/bin/env bash
# usage: ./dev bench busy [useful] [cost] [reclaim] [--scenario NAME]... [--mix NAME]... [--nodes N] [-- FLAG...]
#        ./dev bench busy write [--scenario NAME] [--mix NAME] [--nodes N]
#        ./dev bench busy live [muster] [muster-kueue] [kueue] [kai] [--minutes N]
# Days on a full cluster: how much GPU time is useful, and what that costs. Exits 1 if a goal is missed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

[[ ${1:-} != live ]] || exec python3 -B benchmarks/busy_live.py "${@:2}"
exec python3 -B benchmarks/busy.py "$@"

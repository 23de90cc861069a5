#!/usr/bin/env bash
# usage: ./dev bench waiting [TRACES [FLAG...]]     Waits on the ITP traces. The flags go to `muster simulate`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
traces=${1:-../shared/upstream}
[[ -d $traces/itp ]] || { echo "SKIPPED: no traces in $traces: see docs/simulate.md" && exit 0; }

exec python3 benchmarks/waiting.py build/release/muster "$traces/itp" "${@:2}"

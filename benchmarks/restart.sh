#!/usr/bin/env bash
# usage: ./dev bench restart [RUNS]     How soon a 1,000-pod JobSet that restarts in place is whole after losing nodes.
# With JobSet's own controller on PATH as jobset-controller-manager, it measures that too.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

exec python3 -B benchmarks/restart.py build/release/muster "${1:-3}"

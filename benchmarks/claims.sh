#!/usr/bin/env bash
# usage: ./dev bench claims [RUNS]     What device claims add to the cost of 1,008 queued pods on GB200 racks.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

exec python3 -B benchmarks/claims.py build/release/muster "${1:-3}"

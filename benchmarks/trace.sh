#!/usr/bin/env bash
# usage: ./dev bench trace [FILE]     How much of a year of real node faults a 360-node job keeps as progress.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

trace=${1:-../shared/upstream/infinitehbd/fault_trace.json}
[[ -f $trace ]] || { echo "SKIPPED: $trace is absent" && exit 0; }
exec python3 -B benchmarks/fault_trace.py build/release/muster "$trace"

#!/usr/bin/env bash
# usage: ./dev bench scale [FRACTION [LOAD [FOLDER]]]
# simulate on that fraction of 1,000,000 pods in mixed gangs, 100,000 nodes and 1,000 queues, with rack constraints.
# The pods ask for about LOAD times the GPUs. The inputs are kept in FOLDER. MUSTER names another binary to measure.
set -euo pipefail
folder=${3:-$(mktemp -d)}
[[ -n ${3:-} ]] || trap 'rm -rf "$folder"' EXIT
mkdir -p "$folder"
python3 "$(dirname "${BASH_SOURCE[0]}")/scale.py" "${MUSTER:-build/release/muster}" "${1:-1}" "${2:-0.9}" "$folder"

#!/usr/bin/env bash
# usage: ./dev bench limits     How soon, and in how much memory, input just past each limit is refused.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

exec python3 benchmarks/limits.py "${MUSTER:-build/release/muster}"

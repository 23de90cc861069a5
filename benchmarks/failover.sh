#!/usr/bin/env bash
# usage: ./dev bench failover [NODES [PODS]]     How soon a standby binds, with that many pods already running.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

./dev build replicas_benchmark
exec build/release/replicas_benchmark "$PWD/build/release/muster" failover "${1:-5000}" "${2:-10000}"

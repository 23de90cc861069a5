#!/usr/bin/env bash
# usage: ./dev bench memory [NODES [PODS]]     The memory of a leader and a standby while pods come and go.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

./dev build replicas_benchmark
# The API server and etcd do most of the work, and less of it when they collect garbage less often.
GOGC=400 exec build/release/replicas_benchmark "$PWD/build/release/muster" memory "${1:-5000}" "${2:-200000}"

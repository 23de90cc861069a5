#!/usr/bin/env bash
# usage: ./dev bench fleet [NODES [PODS]]     The fleet's controller beside KWOK, which must be on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

./dev build fleet_benchmark
exec build/release/fleet_benchmark "$PWD/build/release/muster" "${1:-1000}" "${2:-4000}"

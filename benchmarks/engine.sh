#!/usr/bin/env bash
# usage: ./dev bench engine [place|reclaim|finish|finish-distinct]
set -euo pipefail
./dev build engine_benchmark
exec build/release/engine_benchmark "$@"

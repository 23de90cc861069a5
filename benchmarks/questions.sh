#!/usr/bin/env bash
# usage: ./dev bench questions [JOBS]     `jobs` and `explain` beside `kubectl get jobs`, and what they cost admissions.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

./dev build questions_benchmark
exec build/release/questions_benchmark "$PWD/build/release/muster" "${1:-10000}"

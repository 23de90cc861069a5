#!/usr/bin/env bash
# usage: ./dev bench admission [JOBS [KUEUE_CRDS]]     Admission beside Kueue, which must be on PATH as `kueue`.
# KUEUE_CRDS is a file or folder of Kueue's own CRDs, for its side of the run. Without it, both run under muster's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

./dev build admission_benchmark
exec build/release/admission_benchmark "$PWD/build/release/muster" "$PWD/scripts/run-kueue" "${1:-2000}" "${2:-}"

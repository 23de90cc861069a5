#!/usr/bin/env bash
# usage: ./dev bench faults [COUNT [SEED]]     The fault test of tests/live_failover, at length.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

./dev build live_failover_tests
MUSTER_FAULTS=${1:-200} MUSTER_SEED=${2:-1} exec build/release/tests/live_failover_tests --gtest_filter='LiveFaults.*'

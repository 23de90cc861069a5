# A GitHub Actions workflow: copy it to .github/workflows/. It fails when a scheduler is more than 10% worse than in
# the first night's run. Delete the cache to take a new baseline.
name: Scheduler benchmark
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
concurrency: scheduler-benchmark
permissions:
  contents: read
jobs:
  bench:
    # A Debian 12 machine that does nothing else. Shared runners vary by more than the threshold.
    runs-on: [self-hosted, benchmark]
    timeout-minutes: 90
    env:
      RUN: history/${{ github.run_number }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: bench-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: bench-
      - name: Build
        run: |
          ./dev build
          scripts/install-control-plane >>"$GITHUB_PATH"
      - name: Measure
        run: build/release/muster bench run -f backlog --compare muster --repeats 5 --dir "$RUN" --run-id "$GITHUB_RUN_ID"
      - name: Compare with the baseline
        run: |
          if [[ -d history/baseline ]]; then
            build/release/muster bench report history --baseline history/baseline --max-regression 10%
          else
            mv "$RUN" history/baseline
            build/release/muster bench report history
          fi
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: history
          key: bench-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: dashboard
          path: |
            dashboard.html
            history/*/*/junit.xml

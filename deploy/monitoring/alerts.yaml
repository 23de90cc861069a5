# Prometheus rules for one cluster. docs/operations.md says what to do about each.
groups:
  - name: muster
    rules:
      - alert: MusterHasNoLeader
        expr: absent(muster_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica of muster is deciding, so no job starts."}
      - alert: MusterHasTwoLeaders
        expr: sum(muster_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Several replicas of muster are deciding, and can overcommit nodes."}
      - alert: MusterHasNoStandby
        expr: sum(muster_ready) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Only one replica of muster is ready."}
      - alert: MusterWritesAreStuck
        expr: muster_unsettled_writes > 0 and on (instance) sum by (instance) (rate(muster_writes_total[2m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The API server answers none of muster's writes."}
      - alert: MusterWritesAreRefused
        expr: sum(rate(muster_writes_total{outcome="refused"}[5m])) / sum(rate(muster_writes_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The API server refuses {{ $value | humanizePercentage }} of muster's writes."}
      - alert: MusterBindsAreSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_bind_duration_seconds_bucket[5m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Binds take {{ $value | humanizeDuration }}. A gang that stays half-bound is released."}
      - alert: MusterDecisionsAreSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_decision_duration_seconds_bucket[5m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Decisions take {{ $value | humanizeDuration }}, which puts the lease at risk."}
      - alert: MusterEvictsOften
        expr: sum by (reason) (increase(muster_evictions_total[15m])) > 100
        labels: {severity: warning}
        annotations: {summary: "muster made {{ $value | humanize }} evictions in 15 minutes, as {{ $labels.reason }}."}
      - alert: MusterEvictionBrakeTripped
        expr: muster_eviction_brake_tripped == 1
        labels: {severity: critical}
        annotations: {summary: "Evictions have reached --max-evicted. They go on when the window passes, unless paused."}
      - alert: MusterGuaranteeBrakeTripped
        expr: muster_eviction_brake_guarantee_tripped == 1
        labels: {severity: critical}
        annotations: {summary: "Evictions for stated guarantees have reached --max-evicted, so guaranteed work waits."}
      - alert: MusterIsPaused
        expr: max by (scope) (muster_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "muster has been paused ({{ $labels.scope }}) for half an hour."}
      - alert: MusterQueueWaitsWithinQuota
        expr: >-
          muster_queue_pending{resource="nvidia.com/gpu"} > 0
          and muster_queue_used + muster_queue_pending <= muster_queue_quota
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Queue {{ $labels.queue }} has waited an hour for GPUs that its quota covers."}
      - alert: MusterGpusAreStranded
        expr: muster_gpus_stranded / muster_gpus > 0.1 and muster_pending_pods > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "{{ $value | humanizePercentage }} of the GPUs are free but unusable, while pods wait."}

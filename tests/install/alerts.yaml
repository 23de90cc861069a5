# For `promtool test rules`: half an hour of health, and then things go wrong.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_leader{instance="a"}', values: 1x30 0x90}
      - {series: 'muster_leader{instance="b"}', values: 0x120}
      - {series: 'muster_ready{instance="a"}', values: 1x120}
      - {series: 'muster_ready{instance="b"}', values: 1x30 0x90}
      - {series: 'muster_unsettled_writes{instance="a"}', values: 5x120}
      - {series: 'muster_writes_total{instance="a", outcome="done"}', values: 0+10x30 300x90}
      - {series: 'muster_evictions_total{reason="Preempted", unit="pod"}', values: 0+1x30 30+20x90}
      - {series: 'muster_queue_quota{queue="a", resource="nvidia.com/gpu"}', values: 16x120}
      - {series: 'muster_queue_used{queue="a", resource="nvidia.com/gpu"}', values: 16x30 8x90}
      - {series: 'muster_queue_pending{queue="a", resource="nvidia.com/gpu"}', values: 8x120}
      - {series: muster_eviction_brake_tripped, values: 0x95 1x25}
      - {series: muster_eviction_brake_guarantee_tripped, values: 0x95 1x25}
      - {series: 'muster_paused{scope="all"}', values: 1x20 0x100}
      - {series: 'muster_paused{scope="evictions"}', values: 0x60 1x60}
      - {series: muster_gpus, values: 100x120}
      - {series: muster_gpus_stranded, values: 5x30 20x90}
      - {series: muster_pending_pods, values: 1x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 29m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="MusterHasNoLeader"}', value: 1}
          - {labels: '{alertname="MusterHasNoStandby"}', value: 1}
          - {labels: '{alertname="MusterWritesAreStuck"}', value: 1}
          - {labels: '{alertname="MusterEvictsOften"}', value: 1}
          - {labels: '{alertname="MusterEvictionBrakeTripped"}', value: 1}
          - {labels: '{alertname="MusterGuaranteeBrakeTripped"}', value: 1}
          - {labels: '{alertname="MusterIsPaused"}', value: 1}
          - {labels: '{alertname="MusterQueueWaitsWithinQuota"}', value: 1}
          - {labels: '{alertname="MusterGpusAreStranded"}', value: 1}

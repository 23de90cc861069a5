# Telescope's "small" size, with Jobs that each claim one GPU.
name: dra-small
node_count: 200
node_gpu: 8
job_count: 2000
job_throughput: 100
dra_enabled: true
job_template_path: builtin:dra-job
pod_startup_latency_threshold: 60s

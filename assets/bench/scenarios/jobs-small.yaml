# One-pod Jobs at Telescope's "small" size.
name: jobs-small
node_count: 200
job_count: 2000
job_throughput: 100
pod_startup_latency_threshold: 60s

# One-pod Jobs at Telescope's "medium" size.
name: jobs-medium
node_count: 1000
job_count: 10000
job_throughput: 500
pod_startup_latency_threshold: 60s

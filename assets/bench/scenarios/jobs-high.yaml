# One-pod Jobs at Telescope's "high" size.
name: jobs-high
node_count: 2000
job_count: 20000
job_throughput: 800
pod_startup_latency_threshold: 60s

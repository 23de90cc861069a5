# Telescope's "high" size, with Jobs that each take all the GPUs of a node.
name: gpu-high
node_count: 2000
node_gpu: 8
job_count: 20000
job_throughput: 800
job_gpu: 8
pod_startup_latency_threshold: 60s

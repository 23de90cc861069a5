# Telescope's "medium" size, with Jobs that each take all the GPUs of a node.
name: gpu-medium
node_count: 1000
node_gpu: 8
job_count: 10000
job_throughput: 500
job_gpu: 8
pod_startup_latency_threshold: 60s

# Telescope's "small" size, with Jobs that each take all the GPUs of a node.
name: gpu-small
node_count: 200
node_gpu: 8
job_count: 2000
job_throughput: 100
job_gpu: 8
pod_startup_latency_threshold: 60s

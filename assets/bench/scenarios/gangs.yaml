# Training jobs of eight whole nodes each, arriving faster than the cluster can run them.
name: gangs
node_count: 128
node_gpu: 8
job_count: 100
job_throughput: 5
job_gpu: 8
gang_size: 8
run_for: 5s

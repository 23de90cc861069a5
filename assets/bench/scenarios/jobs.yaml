# One-pod Jobs, at a rate that a laptop's control plane keeps up with.
name: jobs
node_count: 1000
job_count: 5000
job_throughput: 50

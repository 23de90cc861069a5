# One-pod Jobs through the Job controller.
name: jobs
node_count: 1000
job_count: 5000
job_throughput: 50

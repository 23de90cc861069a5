# The scheduler alone: it starts in front of 512 pending gangs of eight pods, and each pod asks for a GPU.
name: gang-backlog
node_count: 1000
node_cpu: 64
node_gpu: 8
workload_type: pod
job_count: 512
job_throughput: 0
job_gpu: 1
gang_size: 8
pod_group: kai
backlog: true
wait_for: scheduled
operation_timeout: 5m

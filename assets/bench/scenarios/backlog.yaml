# The scheduler alone: it starts in front of 10,000 pending pods, and every fourth asks for a GPU.
name: backlog
node_count: 1000
node_cpu: 64
node_gpu: 8
job_count: 10000
job_throughput: 0
job_gpu: 1
job_template_path: ["builtin:cpu-pod", "builtin:cpu-pod", "builtin:cpu-pod", "builtin:pod"]
backlog: true
wait_for: scheduled

# The scheduler alone, well below its limit: 50 pods a second, and every fourth asks for a GPU.
name: steady
node_count: 1000
node_cpu: 64
node_gpu: 8
job_count: 2000
job_throughput: 50
job_gpu: 1
job_template_path: ["builtin:cpu-pod", "builtin:cpu-pod", "builtin:cpu-pod", "builtin:pod"]
wait_for: scheduled

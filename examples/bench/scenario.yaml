# muster bench run -f examples/bench/scenario.yaml --compare muster,kube-scheduler
name: training
node_count: 64
node_gpu: 8
job_count: 100
job_throughput: 10
job_template_path: job.yaml
job_gpu: 4
gang_size: 4
run_for: 2s
operation_timeout: 5m

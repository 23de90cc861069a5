#!/usr/bin/env bash
# usage: ./dev bench scale [FRACTION [LOAD [FOLDER]]]
# simulate on that fraction of 1,000,000 pods in mixed gangs, 100,000 nodes and 1,000 queues, with rack constraints.
# The pods ask for about LOAD times the GPUs. The inputs are kept in FOLDER. MUSTER names another binary to measure.
set -euo pipefail
folder=${3:-$(mktemp -d)}
[[ -n ${3:-} ]] || trap 'rm -rf "$folder"' EXIT
mkdir -p "$folder"

python3 - "${MUSTER:-build/release/muster}" "${1:-1}" "${2:-0.9}" "$folder" <<'PYTHON'
import json, os, random, subprocess, sys, time

muster, fraction, load, folder = sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), sys.argv[4]
nodes, pods, queues = (max(1, round(fraction * full)) for full in (100_000, 1_000_000, 1_000))
sizes = [2**power for power in range(10)]
# How likely each size is: every size has a tenth of the gangs, or a tenth of the pods.
mixes = {"wide": [1 for size in sizes], "narrow": [1 / size for size in sizes]}

def made(version, kind, metadata, **rest):
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}

def queue(name, teams, **spec):
    unbounded = {"quota": -1, "limit": -1}
    gpu = {"quota": teams * (nodes * 8 // queues), "limit": -1, "overQuotaWeight": 1}
    return made("scheduling.run.ai/v2", "Queue", {"name": name},
                spec={"resources": {"gpu": gpu, "cpu": unbounded, "memory": unbounded}, **spec})

def cluster():
    yield made("kai.scheduler/v1alpha1", "Topology", {"name": "fabric"},
               spec={"levels": [{"nodeLabel": "block"}, {"nodeLabel": "rack"}]})
    for node in range(nodes):
        labels = {"block": f"b{node // 256}", "rack": f"r{node // 16}"}
        yield made("v1", "Node", {"name": f"node-{node}", "labels": labels},
                   status={"allocatable": {"cpu": "128", "memory": "1024Gi", "nvidia.com/gpu": "8", "pods": "110"}})
    for team in range(queues):
        if team % 25 == 0:
            yield queue(f"division-{team // 25}", min(25, queues - team))
        yield queue(f"team-{team}", 1, parentQueue=f"division-{team // 25}")

# Gangs of 2 to 64 require a rack, and larger ones prefer one. So does one that no rack could hold.
# A pod that has GPUs has 1.35 on average.
def jobs(weights):
    chance, left, number = random.Random(42), pods, 0
    while left > 0:
        size = min(left, chance.choices(sizes, weights)[0])
        gpus = chance.choices([1, 2, 4, 8], [83, 12, 3, 2])[0] if chance.random() < load * 0.8 / 1.35 else 0
        limits = {"cpu": str(4 * max(gpus, 1)), "memory": f"{32 * max(gpus, 1)}Gi", "nvidia.com/gpu": str(gpus)}
        metadata = {"name": f"job-{number}", "labels": {"kai.scheduler/queue": f"team-{chance.randrange(queues)}"}}
        if size > 1:
            placement = "required" if size <= 64 and size * gpus <= 128 else "preferred"
            metadata["annotations"] = {"kai.scheduler/topology": "fabric",
                                       f"kai.scheduler/topology-{placement}-placement": "rack"}
        container = {"name": "main", "image": "trainer", "resources": {"limits": limits}}
        yield made("batch/v1", "Job", metadata,
                   spec={"completionMode": "Indexed", "parallelism": size, "completions": size,
                         "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}})
        left, number = left - size, number + 1

def write(name, objects):
    path = f"{folder}/{name}.json"
    with open(path, "w") as file:
        return path, sum(1 for each in objects if file.write(json.dumps(each) + "\n"))

base, _ = write("cluster", cluster())
print("mix       nodes    gangs      pods     bound  GPUs used  engine, s  wall, s  peak, MiB")
for mix, weights in mixes.items():
    path, gangs = write(mix, jobs(weights))
    start = time.monotonic()
    run = subprocess.Popen([muster, "simulate", "-f", base, "-f", path, "-o", "summary"], stdout=subprocess.PIPE)
    output = run.stdout.read()
    _, status, used = os.wait4(run.pid, 0)
    wall = time.monotonic() - start
    if status != 0:
        sys.exit("simulate failed")
    summary = json.loads(output)
    print(f"{mix:6} {summary['nodes']:8} {gangs:8} {summary['pods']:9} {summary['bound']:9} "
          f"{summary['gpuAllocation']:10.1%} {summary['engineSeconds']:10.2f} {wall:8.2f} "
          f"{used.ru_maxrss / 1024:10.0f}", flush=True)
PYTHON

"""Writes the inputs of scale.sh, and measures simulate on them."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator

Object = dict[str, object]

SIZES = [2**power for power in range(10)]
# How likely each size is: every size has a tenth of the gangs, or a tenth of the pods.
MIXES = {"wide": [1.0 for _ in SIZES], "narrow": [1 / size for size in SIZES]}
MOST_ENGINE_SECONDS, MOST_MIB = 10, 2048


def made(version: str, kind: str, metadata: Object, **rest: object) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}


def queue(name: str, quota: int, **spec: object) -> Object:
    unbounded = {"quota": -1, "limit": -1}
    gpu = {"quota": quota, "limit": -1, "overQuotaWeight": 1}
    spec["resources"] = {"gpu": gpu, "cpu": unbounded, "memory": unbounded}
    return made("scheduling.run.ai/v2", "Queue", {"name": name}, spec=spec)


def cluster(nodes: int, queues: int) -> Iterator[Object]:
    yield made("kai.scheduler/v1alpha1", "Topology", {"name": "fabric"},
               spec={"levels": [{"nodeLabel": "block"}, {"nodeLabel": "rack"}]})
    for node in range(nodes):
        labels = {"block": f"b{node // 256}", "rack": f"r{node // 16}"}
        yield made("v1", "Node", {"name": f"node-{node}", "labels": labels},
                   status={"allocatable": {"cpu": "128", "memory": "1024Gi", "nvidia.com/gpu": "8", "pods": "110"}})
    quota = nodes * 8 // queues
    for team in range(queues):
        if team % 25 == 0:
            yield queue(f"division-{team // 25}", min(25, queues - team) * quota)
        yield queue(f"team-{team}", quota, parentQueue=f"division-{team // 25}")


def jobs(pods: int, queues: int, load: float, weights: list[float]) -> Iterator[Object]:
    """A gang of 2 to 64 that a rack can hold requires one, and any other prefers one."""
    chance, number = random.Random(42), 0
    while pods > 0:
        size = min(pods, chance.choices(SIZES, weights)[0])
        # There are 0.8 GPUs for each pod, and a pod that has any has 1.35 on average.
        gpus = chance.choices([1, 2, 4, 8], [83, 12, 3, 2])[0] if chance.random() < load * 0.8 / 1.35 else 0
        limits = {"cpu": str(4 * max(gpus, 1)), "memory": f"{32 * max(gpus, 1)}Gi", "nvidia.com/gpu": str(gpus)}
        metadata: Object = {"name": f"job-{number}",
                            "labels": {"kai.scheduler/queue": f"team-{chance.randrange(queues)}"}}
        if size > 1:
            placement = "required" if size <= 64 and size * gpus <= 128 else "preferred"
            metadata["annotations"] = {"kai.scheduler/topology": "fabric",
                                       f"kai.scheduler/topology-{placement}-placement": "rack"}
        container = {"name": "main", "image": "trainer", "resources": {"limits": limits}}
        yield made("batch/v1", "Job", metadata,
                   spec={"completionMode": "Indexed", "parallelism": size, "completions": size,
                         "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}})
        pods, number = pods - size, number + 1


def write(path: str, objects: Iterable[Object]) -> int:
    count = 0
    with open(path, "w") as file:
        for each in objects:
            file.write(json.dumps(each) + "\n")
            count += 1
    return count


def main(muster: str, fraction: float, load: float, folder: str) -> None:
    nodes, pods, queues = (max(1, round(fraction * full)) for full in (100_000, 1_000_000, 1_000))
    write(f"{folder}/cluster.json", cluster(nodes, queues))
    print("mix       nodes    gangs      pods     bound  GPUs used  engine, s  wall, s  peak, MiB")
    any_missed = False
    for mix, weights in MIXES.items():
        gangs = write(f"{folder}/{mix}.json", jobs(pods, queues, load, weights))
        command = [muster, "simulate", "-f", f"{folder}/cluster.json", "-f", f"{folder}/{mix}.json", "-o", "summary"]
        start = time.monotonic()
        run = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert run.stdout is not None
        output = run.stdout.read()
        _, status, used = os.wait4(run.pid, 0)
        wall = time.monotonic() - start
        if status != 0:
            sys.exit("simulate failed")
        summary = json.loads(output)
        missed = summary["engineSeconds"] > MOST_ENGINE_SECONDS or used.ru_maxrss > MOST_MIB * 1024
        any_missed |= missed
        print(f"{mix:6} {summary['nodes']:8} {gangs:8} {summary['pods']:9} {summary['bound']:9} "
              f"{summary['gpuAllocation']:10.1%} {summary['engineSeconds']:10.2f} {wall:8.2f} "
              f"{used.ru_maxrss / 1024:10.0f}{' MISSED' if missed else ''}", flush=True)
    sys.exit(1 if any_missed else 0)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), sys.argv[4])

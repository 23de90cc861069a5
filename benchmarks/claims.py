"""Runs the same queued jobs with and without device claims, live and in a simulation, and compares muster's CPU."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RACKS = 14
PODS = 18
JOBS = 56
MOST_TIMES = 3
PATIENCE_SECONDS = 300
KUEUE = "kueue.x-k8s.io/v1beta2"
CLASSES = {"channel": ("compute-domain-default-channel.nvidia.com", 1), "gpus": ("gpu.nvidia.com", 4)}
VARIANTS: dict[str, list[str]] = {"no claims": [], "a channel": ["channel"], "a channel and 4 GPUs": ["channel", "gpus"]}

Object = dict[str, Any]


def made(api: str, kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def job(index: int, claims: list[str]) -> Object:
    limits = {} if "gpus" in claims else {"nvidia.com/gpu": 4}
    container = {"name": "main", "image": "work", "resources": {"limits": limits, "claims": [{"name": "devices"}] if claims else []}}
    pod = {"metadata": {"annotations": {"muster.dev/run-for": "5s"}},
           "spec": {"restartPolicy": "Never", "containers": [container],
                    "resourceClaims": [{"name": "devices", "resourceClaimTemplateName": "devices"}] if claims else []}}
    result = made("batch/v1", "Job", f"job-{index}",
                  {"parallelism": PODS, "completions": PODS, "completionMode": "Indexed", "template": pod})
    result["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    return result


def work(claims: list[str]) -> str:
    quota = {"name": "gb200", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": RACKS * PODS * 4}]}
    items = [made(KUEUE, "ResourceFlavor", "gb200", {}),
             made(KUEUE, "ClusterQueue", "team", {
                 "namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": [quota]}]}),
             made(KUEUE, "LocalQueue", "team", {"clusterQueue": "team"})]
    # One claim has all of a pod's requests. With two, Kubernetes 1.34's claim controller may never settle under load.
    requests = [{"name": it, "exactly": {"deviceClassName": CLASSES[it][0], "count": CLASSES[it][1]}} for it in claims]
    items.append(made("resource.k8s.io/v1", "ResourceClaimTemplate", "devices", {"spec": {"devices": {"requests": requests}}}))
    items += [job(index, claims) for index in range(JOBS)]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def cpu_seconds_of(pid: int) -> float:
    return sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Trial:
    """Each has a fresh cluster, whose nodes and slices are the same whatever the pods claim."""

    def __init__(self, muster: str, folder: Path, claims: list[str]) -> None:
        self.muster = muster
        self.folder = folder
        self.home = folder / "cluster"
        self.jobs = folder / "jobs.json"
        self.jobs.write_text(work(claims))

    def run(self, *command: str | Path) -> str:
        environment = os.environ | {"KUBECONFIG": f"{self.home}/kubeconfig", "KUBECACHEDIR": f"{self.folder}/cache"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{command[0]} {command[1]} failed: {done.stderr}")
        return done.stdout

    def simulated(self) -> float:
        nodes = self.folder / "nodes.yaml"
        self.run(self.muster, "check", "--save", nodes)
        before = cpu_seconds_of_children()
        output = self.run(self.muster, "simulate", "-f", nodes, "-f", self.jobs, "-o", "json")
        seconds = cpu_seconds_of_children() - before
        binds = sum(event["type"] == "bind" for event in json.loads(output)["events"])
        if binds != JOBS * PODS:
            sys.exit(f"the simulation bound {binds} pods, not {JOBS * PODS}")
        return seconds

    def live(self) -> float:
        pid = json.loads((self.home / "processes" / "scheduler").read_text())["pid"]
        before = cpu_seconds_of(pid)
        deadline = time.monotonic() + PATIENCE_SECONDS
        self.run("kubectl", "create", "-f", self.jobs)
        while self.run("kubectl", "get", "jobs", "-o", "jsonpath={.items[*].status.succeeded}").split() != [str(PODS)] * JOBS:
            if time.monotonic() > deadline:
                sys.exit("the jobs did not finish")
            time.sleep(2)
        return cpu_seconds_of(pid) - before

    def measure(self) -> tuple[float, float]:
        try:
            self.run(self.muster, "up", "--dir", self.home, "--gb200", "--enable-dra", "--nodes", str(RACKS * PODS))
            return self.simulated(), self.live()
        finally:
            self.run(self.muster, "down", "--dir", self.home)


def main(muster: str, runs: int) -> int:
    print(f"{'each pod claims':22} {'simulated, CPU s':>17} {'times':>6} {'live, CPU s':>12} {'times':>6}")
    plain: list[float] = []
    missed = False
    for name, claims in VARIANTS.items():
        results = []
        for _ in range(runs):
            with tempfile.TemporaryDirectory() as folder:
                results.append(Trial(muster, Path(folder), claims).measure())
        medians = [statistics.median(column) for column in zip(*results)]
        plain = plain or medians
        times = [ours / base for ours, base in zip(medians, plain)]
        missed |= max(times) > MOST_TIMES
        print(f"{name:22} {medians[0]:17.2f} {times[0]:6.1f} {medians[1]:12.2f} {times[1]:6.1f}",
              "MISSED" if max(times) > MOST_TIMES else "", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))

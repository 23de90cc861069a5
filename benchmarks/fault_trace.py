"""Runs one large JobSet through the InfiniteHBD fault trace, and works out its progress from the run's events."""

import json
import subprocess
import sys
from operator import itemgetter
from pathlib import Path
from typing import Any

NODES = 400
PODS = 360
DAYS = 348
CHECKPOINT_SECONDS = 30 * 60
START_SECONDS = 5 * 60
DAY_SECONDS = 24 * 3600
# With each wait goes the least share, in percent, that the job must keep.
WAITS = {"": 98.0, "30s": 98.4}
JOBS: dict[str, tuple[str, dict[str, Any]]] = {
    "whole": ("Recreate", {"backoffLimit": 0}),
    "in place": ("InPlaceRestart", {"backoffLimit": 2**31 - 1, "podReplacementPolicy": "Failed"}),
}


def job_set(restart: str, wait: str) -> str:
    strategy, limits = JOBS[restart]
    annotations = {"muster.dev/checkpoint-every": f"{CHECKPOINT_SECONDS}s", "muster.dev/start-up": f"{START_SECONDS}s"}
    if wait:
        annotations["muster.dev/replace-after"] = wait
    pod = {"spec": {"containers": [{"name": "main", "image": "work", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}}
    job = {"parallelism": PODS, "completions": PODS, "template": pod} | limits
    return json.dumps({
        "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "train", "annotations": annotations},
        "spec": {"failurePolicy": {"restartStrategy": strategy}, "replicatedJobs": [{"name": "w", "template": {"spec": job}}]}})


def progress(faults: list[dict[str, Any]], events: list[dict[str, Any]]) -> tuple[float, int]:
    """The job works while it has all its pods and no fault is on their nodes. Returns its progress and its setbacks."""
    names: dict[str, str] = {}
    changes = [(round(it["event_time"] * DAY_SECONDS, 3), it["event_type"], names.setdefault(it["node_id"], f"node-{len(names)}"))
               for it in faults]
    changes += [(it["t"], it["type"], it["node"]) for it in events]
    open_faults = dict.fromkeys(names.values(), 0)
    down: set[str] = set()
    used: set[str] = set()
    since: float | None = None
    kept = 0.0
    setbacks = 0
    for time, change, node in sorted((it for it in changes if it[0] <= DAYS * DAY_SECONDS), key=itemgetter(0)):
        if change.startswith("fault"):
            open_faults[node] += 1 if change == "fault_start" else -1
            (down.add if open_faults[node] > 0 else down.discard)(node)
        else:
            (used.add if change == "bind" else used.discard)(node)
        works = len(used) == PODS and down.isdisjoint(used)
        if works and since is None:
            since = time
        elif not works and since is not None:
            kept += max(time - since - START_SECONDS, 0) // CHECKPOINT_SECONDS * CHECKPOINT_SECONDS
            setbacks += 1
            since = None
    return kept + (0 if since is None else max(DAYS * DAY_SECONDS - since - START_SECONDS, 0)), setbacks


def main(muster: str, trace: str) -> int:
    faults = json.loads(Path(trace).read_text())
    print(f"{'restarts':10} {'replace-after':14} {'setbacks':>8} {'kept, %':>8} {'by simulate':>12}")
    missed = False
    for restart in JOBS:
        for wait, least in WAITS.items():
            command = [muster, "simulate", "-f", trace, "-f", "-", "--nodes", f"{NODES}:nvidia.com/gpu=8", "--until", f"{DAYS}d", "-o", "json"]
            result = json.loads(subprocess.run(command, input=job_set(restart, wait), stdout=subprocess.PIPE, text=True, check=True).stdout)
            seconds, setbacks = progress(faults, result["events"])
            kept = 100 * seconds / (DAYS * DAY_SECONDS)
            own = 100 * result["summary"]["gpuUseful"] * NODES / PODS
            missed |= kept < least
            print(f"{restart:10} {wait or 'default':14} {setbacks:8} {kept:8.2f} {own:12.2f}", "MISSED" if kept < least else "", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2]))

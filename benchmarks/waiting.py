"""Replays the ITP traces, and compares muster's waits with strict order's and with backfill's."""

import csv
import heapq
import json
import math
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

GPUS_PER_NODE = 8
# The fewest nodes that keep each trace's mean load at 80% and hold its largest job.
NODES = {"01": 8, "02": 14, "03": 22, "04": 78, "05": 2, "06": 14, "07": 41, "08": 11, "09": 5, "10": 2}


@dataclass
class Job:
    name: str
    arrival: float
    duration: float
    gpus: int


def read_jobs(trace: Path) -> list[Job]:
    with trace.open(newline="") as file:
        return [
            Job(row["job_id"], float(row["submission_time"]), float(row["duration"]), int(row["num_gpu"]))
            for row in csv.DictReader(file)
        ]


def waits_in_strict_order(jobs: list[Job], nodes: int) -> list[float]:
    """No job starts before an earlier one. Each pod takes the fullest node that holds it."""
    free = [GPUS_PER_NODE] * nodes
    ends: list[tuple[float, int, int]] = []
    now = 0.0
    waits = []
    for job in jobs:
        now = max(now, job.arrival)
        each = min(job.gpus, GPUS_PER_NODE)
        pods = math.ceil(job.gpus / GPUS_PER_NODE)
        while (ends and ends[0][0] <= now) or sum(left >= each for left in free) < pods:
            end, node, gpus = heapq.heappop(ends)
            now = max(now, end)
            free[node] += gpus
        for _, node in sorted((left, node) for node, left in enumerate(free) if left >= each)[:pods]:
            free[node] -= each
            heapq.heappush(ends, (now + job.duration, node, each))
        waits.append(now - job.arrival)
    return waits


def waits_under_muster(muster: str, trace: Path, jobs: list[Job], nodes: int, *flags: str) -> list[float]:
    command = [muster, "simulate", "-f", str(trace), "--nodes", f"{nodes}:nvidia.com/gpu={GPUS_PER_NODE}", "-o", "json"]
    result = json.loads(subprocess.run([*command, *flags], check=True, stdout=subprocess.PIPE).stdout)
    started = {event["pod"]: event["t"] for event in result["events"] if event["type"] == "bind"}
    return [started[f"{job.name}-0"] - job.arrival for job in jobs]


def p99_of_largest(jobs: list[Job], waits: list[float]) -> float:
    largest = max(job.gpus for job in jobs)
    theirs = sorted(wait for job, wait in zip(jobs, waits) if job.gpus == largest)
    return theirs[math.ceil(0.99 * len(theirs)) - 1]


def verdict(ours: float, theirs: float) -> str:
    return "equal" if abs(ours - theirs) < 1 else "lower" if ours < theirs else "MISSED"


def main(muster: str, folder: Path, flags: list[str]) -> int:
    print(f"{'':23} {'mean wait, hours':<28} p99 wait of the largest jobs, hours")
    print(f"{'trace':9} {'nodes':>5} {'largest':>7} {'muster':>8} {'in order':>9} {'':9} {'muster':>8} {'backfill':>9}")
    verdicts = []
    for number, nodes in NODES.items():
        trace = folder / f"cluster{number}.csv"
        jobs = read_jobs(trace)
        ours = waits_under_muster(muster, trace, jobs, nodes, *flags)
        backfill = waits_under_muster(muster, trace, jobs, nodes, "--actions", "allocate")
        row = f"{trace.stem:9} {nodes:5} {max(job.gpus for job in jobs):7}"
        for own, other in (
            (statistics.mean(ours), statistics.mean(waits_in_strict_order(jobs, nodes))),
            (p99_of_largest(jobs, ours), p99_of_largest(jobs, backfill)),
        ):
            verdicts.append(verdict(own, other))
            row += f" {own / 3600:8.2f} {other / 3600:9.2f} {verdicts[-1]:9}"
        print(row.rstrip(), flush=True)
    return int("MISSED" in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))

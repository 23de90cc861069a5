"""Works out a busy day's figures from when each pod ran. It trusts none of the scheduler's own sums."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from typing import Any

from busy_day import NODE_GPUS, Day, Job


@dataclass
class Stay:
    """One pod's time on a node. It is `stopped` by its end or its eviction, and `left` after any grace period."""
    job: str
    gpus: int
    bound: float
    stopped: float = inf
    left: float = inf
    evicted: bool = False


@dataclass(frozen=True)
class Figures:
    useful: float
    allocated: float
    most_evictions: int
    evicted_at_bind: int
    kept_from_guarantee: int
    urgent_wait: float
    large_jobs_started: float


def stays_of(day: Day, events: list[dict[str, Any]], grace: float) -> list[Stay]:
    """Reads the events of `muster simulate`."""
    jobs = {job.name: job for job in day.jobs}
    stays: list[Stay] = []
    running: dict[str, Stay] = {}
    for event in events:
        pod, job = event["pod"], jobs.get(event["pod"].split("-")[0])
        if job is None:
            continue
        if event["type"] == "bind":
            running[pod] = Stay(job.name, 0 if "-feed-" in pod else job.gpus_each, event["t"])
            stays.append(running[pod])
        elif stay := running.pop(pod, None):
            stay.evicted = event["type"] == "evict"
            stay.stopped, stay.left = event["t"], event["t"] + (grace if stay.evicted else 0)
    return stays


def useful_seconds(job: Job, stays: list[Stay], end: float) -> float:
    """A gang works only while all its pods run, and loses it all if one of them is evicted."""
    kept = [stay for stay in stays if stay.gpus > 0 and not stay.evicted]
    if len(kept) < job.pods:
        return 0
    return job.gpus * max(0, min(end, *(stay.stopped for stay in kept)) - max(stay.bound for stay in kept))


def count_kept_from_guarantee(day: Day, by_job: dict[str, list[Stay]]) -> int:
    """Counts the jobs that waited for a 48th of the day on end while their queue's unused guarantee held them."""
    changes: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for job in day.jobs:
        for stay in by_job[job.name]:
            changes[job.team] += [(stay.bound, stay.gpus), (stay.stopped, -stay.gpus)]
    ticks = [day.seconds * tick / 288 for tick in range(288)]
    unused = {}
    for team in range(day.mix.teams):
        ordered = sorted(changes[team])
        times, used = [time for time, _ in ordered], [0, *accumulate(gpus for _, gpus in ordered)]
        unused[team] = [day.guarantee - used[bisect_right(times, tick)] for tick in ticks]

    kept = 0
    for job in day.jobs:
        stays = by_job[job.name]
        done = min((stay.bound for stay in stays if not stay.evicted), default=inf)
        streak = 0
        for number in range(bisect_right(ticks, job.arrives), bisect_right(ticks, done)):
            owed = job.gpus <= unused[job.team][number]
            waits = owed and not any(stay.bound <= ticks[number] < stay.stopped for stay in stays)
            streak = streak + 1 if waits else 0
            if streak > 6:
                kept += 1
                break
    return kept


def score(day: Day, stays: list[Stay]) -> Figures:
    end = day.seconds
    by_job: dict[str, list[Stay]] = defaultdict(list)
    for stay in stays:
        if stay.bound < end:
            by_job[stay.job].append(stay)
    capacity = day.nodes * NODE_GPUS * end
    first_start = {name: min(stay.bound for stay in own) for name, own in by_job.items()}
    urgent = sorted(first_start.get(job.name, end) - job.arrives for job in day.jobs if job.priority == "high")
    large = [job.name in first_start for job in day.jobs
             if job.gpus == max(day.mix.sizes) and job.priority != "low" and job.arrives < end / 4]
    lost = [[stay for stay in by_job[job.name] if stay.evicted and stay.gpus > 0] for job in day.jobs]
    return Figures(
        useful=sum(useful_seconds(job, by_job[job.name], end) for job in day.jobs) / capacity,
        allocated=sum(stay.gpus * max(0, min(stay.left, end) - stay.bound) for stay in stays) / capacity,
        most_evictions=max(-(-len(own) // job.pods) for job, own in zip(day.jobs, lost)),
        evicted_at_bind=sum(any(stay.stopped == stay.bound for stay in own) for own in lost),
        kept_from_guarantee=count_kept_from_guarantee(day, by_job) if day.scenario.dialects else 0,
        urgent_wait=urgent[len(urgent) * 9 // 10],
        large_jobs_started=sum(large) / len(large) if large else 1)

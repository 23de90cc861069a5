"""Runs busy days through `muster simulate`, and holds the figures to their goals. busy.sh says how to call it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from busy_day import FAIR_SHARING, MIXES, NODE_GPUS, SCENARIOS, Day, Object, at, job_of
from busy_score import Figures, score, stays_of

SCORED = ["plain", "kai", "kai-flat", "kueue", "kueue-flat", "kueue-fair", "mixed", "unlike", "anti", "dra"]
GRACE_SECONDS = 30
MOST_TIMES_PLAIN, MOST_GROWTH, MOST_TIMES_PLAIN_RECLAIM = 4, 15, 2


def as_text(objects: Iterable[Object]) -> str:
    return "".join(f"---\n{json.dumps(item)}\n" for item in objects)


def simulate(muster: str, day: Day, objects: Iterable[Object], *flags: str) -> tuple[Object, float]:
    """Returns what the command prints, and its CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        manifests, config = Path(folder, "day.yaml"), Path(folder, "config.yaml")
        manifests.write_text(as_text(objects))
        config.write_text(json.dumps(FAIR_SHARING))
        command = [muster, "simulate", "-f", str(manifests), "--until", f"{day.seconds:.0f}s", *flags]
        run = subprocess.Popen(command + (["--config", str(config)] if day.scenario.twist == "fair" else []),
                               stdout=subprocess.PIPE)
        assert run.stdout is not None
        output = run.stdout.read()
        _, status, used = os.wait4(run.pid, 0)
    if status != 0:
        sys.exit("simulate failed")
    return json.loads(output), used.ru_utime + used.ru_stime


def play(muster: str, day: Day, flags: list[str]) -> Figures:
    result, _ = simulate(muster, day, day.objects(), "-o", "json", *flags)
    figures = score(day, stays_of(day, result["events"], GRACE_SECONDS))
    if abs(figures.useful - result["summary"]["gpuUseful"]) > 0.001:
        sys.exit(f"the events give {figures.useful:.4f} useful, and the summary {result['summary']['gpuUseful']:.4f}")
    return figures


def misses_of(scenario: str, runs: list[Figures]) -> list[str]:
    queued = scenario != "plain"
    goals = {"useful": all(run.useful >= (0.85 if queued else 0.92) for run in runs),
             "evictions": all(run.most_evictions <= 10 and run.evicted_at_bind == 0 for run in runs),
             "guarantee": all(run.kept_from_guarantee <= 5 for run in runs),
             "urgent": not queued or all(run.urgent_wait <= 300 for run in runs),
             "large": not queued or all(run.large_jobs_started >= 0.9 for run in runs)}
    return [name for name, met in goals.items() if not met]


def measure_useful(options: argparse.Namespace, flags: list[str]) -> bool:
    met = True
    for mix in options.mix or MIXES:
        print(f"\nMix {mix}, on {options.nodes} nodes. Beside the mean and range of useful time is the worst of "
              f"{options.seeds} seeds.\n{'SCENARIO':11}{'USEFUL':>22}{'ALLOCATED':>11}{'MOST EVICTIONS':>16}"
              f"{'AT BIND':>9}{'KEPT':>6}{'URGENT P90, S':>15}{'LARGE STARTED':>15}")
        for scenario in options.scenario or SCORED:
            days = [Day(scenario, MIXES[mix], options.nodes, seed) for seed in range(1, options.seeds + 1)]
            with ProcessPoolExecutor() as pool:
                runs = list(pool.map(play, [options.muster] * len(days), days, [flags] * len(days)))
            useful = [100 * run.useful for run in runs]
            misses = misses_of(scenario, runs)
            met &= not misses
            print(f"{scenario:11}{f'{sum(useful) / len(runs):.1f}% ({min(useful):.1f} to {max(useful):.1f})':>22}"
                  f"{min(run.allocated for run in runs):11.1%}{max(run.most_evictions for run in runs):16}"
                  f"{max(run.evicted_at_bind for run in runs):9}{max(run.kept_from_guarantee for run in runs):6}"
                  f"{max(run.urgent_wait for run in runs):15.0f}{min(run.large_jobs_started for run in runs):15.0%}"
                  f"{'  MISSED ' + ', '.join(misses) if misses else ''}", flush=True)
    return met


def cost_of(muster: str, day: Day, flags: list[str]) -> float:
    """A short run is noisy, so this is the median of up to five, which stop once they have taken four seconds."""
    objects = list(day.objects())
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 4:
        seconds.append(simulate(muster, day, objects, "-o", "summary", *flags)[1])
    return median(seconds)


def measure_cost(options: argparse.Namespace, flags: list[str]) -> bool:
    sizes = [options.nodes // 3, options.nodes, options.nodes // 3 * 10]
    print(f"\nCPU seconds of the whole command, by nodes. The goals are {MOST_TIMES_PLAIN} times plain, and growth of "
          f"{MOST_GROWTH} times.\n{'SCENARIO':11}{''.join(f'{size:8}' for size in sizes)}{'TIMES PLAIN':>16}{'GROWTH':>8}")
    met, plain = True, list[float]()
    for scenario in dict.fromkeys(["plain", *(options.scenario or SCENARIOS)]):
        days = [Day(scenario, MIXES["usual"], size, 1) for size in sizes]
        seconds = [cost_of(options.muster, day, flags) for day in days]
        plain = plain or seconds
        ratios, growth = [own / base for own, base in zip(seconds[1:], plain[1:])], seconds[2] / seconds[0]
        missed = max(ratios) > MOST_TIMES_PLAIN or growth > MOST_GROWTH
        met &= not missed
        print(f"{scenario:11}{''.join(f'{each:8.2f}' for each in seconds)}{''.join(f'{each:8.1f}' for each in ratios)}"
              f"{growth:8.1f}{'  MISSED' if missed else ''}", flush=True)
    return met


def measure_reclaim(options: argparse.Namespace, flags: list[str]) -> bool:
    """One team fills the cluster with jobs of one GPU, and the other then wants its half."""
    nodes = options.nodes // 3 * 10 // 8 * 8
    costs = []
    for dialect, twist in (("kai", ""), ("kai", "exclusive"), ("kueue", ""), ("kueue", "exclusive")):
        day = Day(f"{dialect}-flat", replace(MIXES["usual"], teams=2), nodes, 1)
        day.scenario, day.seconds = replace(day.scenario, twist=twist), 600
        day.jobs = [job_of(number, 0, "normal", 0, 3600, 1) for number in range(nodes * NODE_GPUS)]
        claimant = at(300, day.workload(job_of(len(day.jobs), 1, "normal", 300, 3600, nodes * NODE_GPUS // 2)))
        summary, seconds = simulate(options.muster, day, [*day.objects(), claimant], "-o", "summary", *flags)
        if summary["queues"][1]["waiting"] > 0:
            sys.exit("the claimant did not start")
        costs.append((dialect, "an exclusive JobSet" if twist else "a Job", seconds, summary["engineSeconds"]))
    print(f"\nReclaiming half of {nodes} nodes. The goal is the last row at {MOST_TIMES_PLAIN_RECLAIM} times the first.\n"
          f"{'QUEUES':8}{'CLAIMANT':22}{'CPU, S':>8}{'ENGINE, S':>11}")
    for dialect, claimant_kind, seconds, engine in costs:
        print(f"{dialect:8}{claimant_kind:22}{seconds:8.2f}{engine:11.2f}")
    ratio = costs[-1][2] / costs[0][2]
    print(f"{ratio:.1f} times{'  MISSED' if ratio > MOST_TIMES_PLAIN_RECLAIM else ''}")
    return ratio <= MOST_TIMES_PLAIN_RECLAIM


def write_day(options: argparse.Namespace, _: list[str]) -> bool:
    day = Day((options.scenario or ["kai"])[0], MIXES[(options.mix or ["usual"])[0]], options.nodes, 1)
    sys.stdout.write(as_text(day.objects()))
    return True


def main() -> None:
    parts = {"useful": measure_useful, "cost": measure_cost, "reclaim": measure_reclaim, "write": write_day}
    parser = argparse.ArgumentParser(prog="./dev bench busy", epilog="Flags after -- go to muster simulate.")
    parser.add_argument("part", nargs="*", help="useful, cost and reclaim by default; write prints one day")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    parser.add_argument("--mix", action="append", choices=MIXES)
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--muster", default=os.environ.get("MUSTER", "build/release/muster"))
    words = sys.argv[1:]
    ours = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:ours])
    if set(options.part) - set(parts) or options.nodes < 30 or options.seeds < 1:
        parser.error(f"the parts are {', '.join(parts)} and live, on at least 30 nodes and with at least one seed")
    results = [parts[part](options, words[ours + 1:]) for part in options.part or ["useful", "cost", "reclaim"]]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

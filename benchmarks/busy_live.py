"""Plays a compressed busy day on local clusters, under muster and under its peers. busy.sh says how to call it."""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

from busy import as_text, simulate
from busy_day import DAY, GPU, HOST, MIXES, NODE_CPUS, NODE_GIB, NODE_GPUS, Day, Job, Object
from busy_score import Figures, Stay, score, stays_of

NODES = 40
# The largest gang is a tenth of the cluster. With gangs of 128 GPUs, rounding the times alone moves a day by 9 points.
MIX = replace(MIXES["usual"], teams=4, rack_nodes=10,
              sizes={gpus: weight for gpus, weight in MIXES["usual"].sizes.items() if gpus <= 32})
MOST_POINTS_APART = 3
# The scenario, the scheduler that `muster up` starts, and the programs that must be on PATH.
ENTRANTS: dict[str, tuple[str, str, list[str]]] = {
    "muster": ("kai", "muster", []),
    "muster-kueue": ("kueue", "muster", []),
    "kueue": ("kueue", "kube-scheduler", ["kueue"]),
    "kai": ("kai", "none", ["kai-scheduler", "kai-binder", "kai-podgrouper"]),
}
UNLIMITED = ["--scheduler-name=default-scheduler", "--qps=10000", "--burst=10000"]
NO_PORTS = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
KAI_PROGRAMS = [["kai-scheduler", *UNLIMITED, "--schedule-period=100ms", "--v=0", "--listen-address=127.0.0.1:0",
                 "--plugin-server-port=0"],
                ["kai-binder", *UNLIMITED, *NO_PORTS, "--max-concurrent-reconciles=64"],
                ["kai-podgrouper", *UNLIMITED, *NO_PORTS]]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def muster_flags(day: Day) -> list[str]:
    """The scheduler's own times shrink with the day. The brake counts by the real clock, so it is off."""
    factor = day.seconds / DAY
    return ["--patience", f"{180 * factor:.3f}s", "--reserve-after", f"{1800 * factor:.3f}s", "--max-evicted", "unlimited"]


def live_job(day: Day, job: Job) -> Object:
    """Fake nodes give no grace period, and no eviction may fail a Job."""
    owner = day.workload(job)
    owner["spec"]["backoffLimit"] = 1000
    owner["spec"]["template"]["spec"] |= {"terminationGracePeriodSeconds": 0, "schedulerName": "default-scheduler"}
    if day.dialect_of(job.team) == "kai":
        owner["metadata"]["annotations"]["kai.scheduler/batch-min-member"] = str(job.pods)
    return owner


class Cluster:
    def __init__(self, stack: ExitStack, muster: str, scheduler: str, flags: list[str]) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home = str(self.folder / "cluster")
        self.environment = os.environ | {"KUBECONFIG": f"{home}/kubeconfig", "KUBECACHEDIR": f"{self.folder}/cache"}
        stack.callback(self.run, muster, "down", "--dir", home)
        self.run(muster, "up", "--dir", home, "--scheduler", scheduler, "--nodes",
                 f"{NODES}:cpu={NODE_CPUS},memory={NODE_GIB}Gi,{GPU}={NODE_GPUS}", *(["--", *flags] if flags else []))
        self.port = free_port()
        self.start(["kubectl", "proxy", f"--port={self.port}"])
        self.opener = build_opener(ProxyHandler({}))

    def run(self, *command: str, given: str = "") -> str:
        done = subprocess.run(command, input=given, env=self.environment, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command[:2])} failed: {done.stderr}")
        return done.stdout

    def start(self, command: list[str]) -> None:
        @contextmanager
        def running() -> Iterator[None]:
            log = self.folder / f"{Path(command[0]).name}.log"
            with log.open("w") as output:
                process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=subprocess.STDOUT)
                try:
                    yield
                    if process.poll() is not None:
                        sys.exit(f"{command[0]} stopped during the run:\n{log.read_text()[-2000:]}")
                finally:
                    process.kill()
                    process.wait()
        self.stack.enter_context(running())

    def request(self, path: str, method: str = "GET", body: Object | None = None) -> Request:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return Request(f"http://127.0.0.1:{self.port}{path}", json.dumps(body).encode() if body else None,
                       {"Content-Type": kind}, method=method)

    def send(self, path: str, method: str, body: Object) -> None:
        try:
            self.opener.open(self.request(path, method, body)).close()
        except HTTPError as error:
            sys.exit(f"{method} {path}: {error.read().decode()}")


class PodWatch(threading.Thread):
    """Notes when each pod is bound and stops, by this machine's clock."""

    def __init__(self, cluster: Cluster, day: Day) -> None:
        super().__init__(daemon=True)
        self.cluster = cluster
        self.gpus = {job.name: job.gpus_each for job in day.jobs}
        self.stays: dict[str, Stay] = {}
        self.began = time.monotonic()

    def events(self) -> Iterator[Object]:
        """The API server may end a watch at any time, and the next goes on from there."""
        version = "0"
        with suppress(URLError, ConnectionError):
            while True:
                path = f"/api/v1/namespaces/default/pods?watch=1&resourceVersion={version}"
                for event in map(json.loads, self.cluster.opener.open(self.cluster.request(path))):
                    if event["type"] == "ERROR":
                        print(event["object"]["message"], file=sys.stderr)
                        return
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event

    def run(self) -> None:
        for event in self.events():
            now = time.monotonic() - self.began
            metadata, phase = event["object"]["metadata"], event["object"]["status"].get("phase")
            if "nodeName" not in event["object"]["spec"]:
                continue
            job = metadata["labels"]["run"]
            stay = self.stays.setdefault(metadata["uid"], Stay(job, self.gpus[job], now))
            going = event["type"] == "DELETED" or "deletionTimestamp" in metadata
            if stay.stopped > now and (going or phase in ("Succeeded", "Failed")):
                stay.stopped, stay.left, stay.evicted = now, now, phase != "Succeeded"


def set_up(cluster: Cluster, entrant: str, day: Day, definitions: str | None) -> None:
    if definitions:
        cluster.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f", definitions)
    if entrant == "kueue":
        cluster.start([str(Path("scripts/run-kueue").resolve()), str(cluster.folder / "kueue"), str(free_port())])
    for command in KAI_PROGRAMS if entrant == "kai" else []:
        cluster.start(command)
    names = cluster.run("kubectl", "get", "nodes", "-o", "jsonpath={.items[*].metadata.name}").split()
    cluster.run("kubectl", "apply", "-f", "-", given=as_text(day.queues()))
    for number, name in enumerate(names):
        labels = day.node(number)["metadata"]["labels"] | {HOST: name}
        cluster.send(f"/api/v1/nodes/{name}", "PATCH", {"metadata": {"labels": labels}})
    # The peers fill their caches meanwhile.
    time.sleep(10)


def play_live(muster: str, entrant: str, day: Day, definitions: str | None) -> Figures:
    scheduler = ENTRANTS[entrant][1]
    with ExitStack() as stack:
        cluster = Cluster(stack, muster, scheduler, muster_flags(day) if scheduler == "muster" else [])
        set_up(cluster, entrant, day, definitions)
        watch = PodWatch(cluster, day)
        watch.start()

        def create(job: Job) -> float:
            cluster.send("/apis/batch/v1/namespaces/default/jobs", "POST", live_job(day, job))
            return time.monotonic() - watch.began - job.arrives

        senders = ThreadPoolExecutor(16)
        stack.callback(senders.shutdown, cancel_futures=True)
        sent = []
        for job in day.jobs:
            time.sleep(max(0, watch.began + job.arrives - time.monotonic()))
            sent.append(senders.submit(create, job))
        time.sleep(max(0, watch.began + day.seconds - time.monotonic()))
        latest = max(each.result() for each in sent if each.done())
        if latest > day.seconds / 48:
            print(f"MISSED its pace: a Job was made {latest:.0f} s late; give more --minutes")
        if not watch.is_alive():
            sys.exit("the watch of pods ended early")
        stays = [replace(stay) for stay in list(watch.stays.values())]
    return score(day, stays)


def play_offline(muster: str, day: Day) -> Figures:
    objects = [*map(day.node, range(day.nodes)), *day.queues(), *(live_job(day, job) for job in day.jobs)]
    result, _ = simulate(muster, day, objects, "-o", "json", *muster_flags(day))
    return score(day, stays_of(day, result["events"], 0))


def show(name: str, day: Day, figures: Figures, note: str = "") -> None:
    print(f"{name:28}{figures.useful:8.1%}{figures.allocated:11.1%}{figures.most_evictions:16}"
          f"{figures.kept_from_guarantee:6}{figures.urgent_wait * DAY / day.seconds / 60:17.1f}{note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench busy live")
    parser.add_argument("entrant", nargs="*", help=f"{', '.join(ENTRANTS)}; all by default")
    parser.add_argument("--minutes", type=float, default=24, help="how long the day lasts")
    parser.add_argument("--kueue-crds", help="a folder of Kueue's own CRDs; muster's serve otherwise")
    parser.add_argument("--kai-crds", help="a folder of KAI's own CRDs, which it needs")
    parser.add_argument("--muster", default=os.environ.get("MUSTER", "build/release/muster"))
    options = parser.parse_args()
    # The clusters must come down then too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    if set(options.entrant) - set(ENTRANTS) or not 0 < options.minutes <= 24 * 60:
        parser.error(f"the entrants are {', '.join(ENTRANTS)}, and a day lasts up to 1440 minutes")
    print(f"A day in {options.minutes:g} minutes, on {NODES} fake nodes. Waits are scaled back to a real day.\n"
          f"{'':28}{'USEFUL':>8}{'ALLOCATED':>11}{'MOST EVICTIONS':>16}{'KEPT':>6}{'URGENT P90, MIN':>17}")
    met = True
    for entrant in options.entrant or ENTRANTS:
        scenario, scheduler, programs = ENTRANTS[entrant]
        lacking = [f"{program} is not on PATH" for program in programs if shutil.which(program) is None]
        lacking += ["--kai-crds is not given"] if entrant == "kai" and not options.kai_crds else []
        if lacking:
            print(f"SKIPPED {entrant}: {lacking[0]}")
            continue
        day = Day(scenario, MIX, NODES, 1)
        day.compress(round(60 * options.minutes))
        definitions = {"kueue": options.kueue_crds, "kai": options.kai_crds}.get(entrant)
        live = play_live(options.muster, entrant, day, definitions)
        show(f"{entrant}, live", day, live)
        if scheduler == "muster":
            offline = play_offline(options.muster, day)
            apart = 100 * abs(live.useful - offline.useful)
            met &= apart <= MOST_POINTS_APART
            show(f"{entrant}, simulated", day, offline,
                 f"  {apart:.1f} points apart{'  MISSED' if apart > MOST_POINTS_APART else ''}")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()

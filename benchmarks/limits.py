"""Gives `muster simulate` input just past each limit. Exits 1 unless each is refused within 1 s and 1 GiB."""
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator

POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
JSON_POD = '{"apiVersion": "v1", "kind": "Pod", "a": '
MIB = 1 << 20


def lines(head: str, line: str, count: int) -> Iterator[str]:
    yield head
    for start in range(0, count, 10_000):
        yield "".join(line % number for number in range(start, min(start + 10_000, count)))


def job(name: str, pods: int) -> str:
    return ("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {parallelism: %d, "
            "template: {spec: {containers: [{name: a}]}}}}\n" % (name, pods))


def chain(api_version: str, kind: str, parent_field: str) -> Iterator[str]:
    for level in range(33):
        parent = "%s: q%d" % (parent_field, level - 1) if level else ""
        yield "---\n{apiVersion: %s, kind: %s, metadata: {name: q%d}, spec: {%s}}\n" % (api_version, kind, level, parent)


SUBGROUPS = ("{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: a}, spec: {subGroups: [{name: s0}"
             + "".join(", {name: s%d, parent: s%d}" % (level + 1, level) for level in range(32)) + "]}}")
BOMB = "a0: &a0 [a, a]\n" + "".join("a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(60))

# What it is, the words of the refusal, and the file's text in parts.
CASES: list[tuple[str, str, Iterable[str]]] = [
    ("1,000,001 nodes, in a trace", "1000000 nodes", lines("sn,cpu_milli,memory_mib,gpu\n", "n%d,1,1,1\n", 1_000_001)),
    ("1,000,001 nodes, as documents", "1000000 nodes",
     lines("", "---\napiVersion: v1\nkind: Node\nmetadata: {name: n%d}\n", 1_000_001)),
    ("1,000,001 nodes, in a YAML List", "1000000 nodes",
     lines("kind: List\nitems:\n", "- apiVersion: v1\n  kind: Node\n  metadata: {name: n%d}\n", 1_000_001)),
    ("1,000,001 nodes, in JSON", "1000000 nodes",
     lines("", '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%d"}}\n', 1_000_001)),
    ("10,000,001 pods, in two Jobs", "10000000 pods", [job("a", 5_000_000), job("b", 5_000_001)]),
    ("10,000,001 pods, in a trace", "10000000 pods",
     lines("name,cpu_milli,memory_mib,num_gpu,gpu_milli\n", "p%d,1,1,0,0\n", 10_000_001)),
    ("3 MiB, one string", "larger than 3 MiB", [POD, "a: ", "x" * 3 * MIB]),
    ("3 MiB, small numbers", "larger than 3 MiB", [POD, "a: [", "1," * 2 * MIB, "]"]),
    ("3 MiB, small keys", "larger than 3 MiB", lines(POD, "k%d: 1\n", 400_000)),
    ("3 MiB, JSON", "larger than 3 MiB", [JSON_POD, "[", "1," * 2 * MIB, "1]}"]),
    ("3 MiB, an item of a List", "larger than 3 MiB", ["kind: List\nitems:\n- a: ", "x" * 3 * MIB]),
    ("nesting, YAML", "100 deep", [POD, "a: ", "[" * MIB]),
    ("nesting, JSON", "100 deep", [JSON_POD, "[" * MIB]),
    ("33 levels of queues", "32 queues deep", chain("scheduling.run.ai/v2", "Queue", "parentQueue")),
    ("33 levels of cohorts", "32 levels", chain("kueue.x-k8s.io/v1beta2", "Cohort", "parentName")),
    ("33 levels of subgroups", "32 deep", [SUBGROUPS]),
    ("aliases that double 60 times", "100 times", [POD, BOMB]),
    ("90 anchors around 2 MiB", "anchors repeat", [POD, "a: ", "&a [" * 90, "1," * MIB, "]" * 90]),
]


def measure(name: str, words: str, parts: Iterable[str], *flags: str) -> bool:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(parts)
        file.flush()
        start = time.monotonic()
        run = subprocess.Popen([sys.argv[1], "simulate", "-f", file.name, *flags], stdout=subprocess.DEVNULL,
                               stderr=subprocess.PIPE, text=True)
        assert run.stderr
        message = run.stderr.read()
        _, status, usage = os.wait4(run.pid, 0)
        seconds = time.monotonic() - start
        size = os.path.getsize(file.name) / MIB
    peak = usage.ru_maxrss / 1024
    verdict = "" if seconds < 1 and peak < 1024 else "MISSED"
    # A queue that is too deep is refused alone, with a warning, and the run goes on.
    if os.waitstatus_to_exitcode(status) != (0 if "warning: " in message else 2) or words not in message:
        verdict = "NOT REFUSED: " + message.strip()[:200]
    print(f"{name:32}{size:9.1f}{seconds:9.2f}{usage.ru_utime + usage.ru_stime:9.2f}{peak:10.0f} {verdict}", flush=True)
    return not verdict


print(f"{'INPUT':32}{'FILE MIB':>9}{'SECONDS':>9}{'CPU S':>9}{'PEAK MIB':>10}")
met = [measure("1,000,001 nodes, by --nodes", "1000000 nodes", [POD], "--nodes", "1000001:cpu=1")]
met += [measure(*case) for case in CASES]
sys.exit(0 if all(met) else 1)

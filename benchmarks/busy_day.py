"""Makes a day on a full cluster: its jobs, and the objects that bring them to each kind of queue."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

Object = dict[str, Any]

GPU, HOST, RACK = "nvidia.com/gpu", "kubernetes.io/hostname", "rack"
KUEUE = "kueue.x-k8s.io/v1beta2"
NODE_GPUS, NODE_CPUS, NODE_GIB = 8, 96, 1024
HOUR = 3600
DAY = 24 * HOUR
PRIORITIES = ("low", "normal", "high")
# A queue may use this many times its guarantee.
LIMIT = 4


@dataclass(frozen=True)
class Mix:
    """The sizes are in GPUs, each with its weight. Durations are log-normal. The load is demand over capacity."""
    teams: int
    rack_nodes: int
    sizes: dict[int, float]
    median_hours: float
    spread: float
    priorities: tuple[float, float, float]
    load: float


MIXES = {
    "usual": Mix(16, 20, {1: 40, 2: 12, 4: 12, 8: 16, 16: 8, 32: 6, 64: 4, 128: 2}, 1, 1, (30, 60, 10), 1.2),
    "short": Mix(24, 16, {1: 30, 2: 20, 4: 15, 8: 20, 24: 9, 48: 4, 96: 2}, 0.5, 1.2, (20, 65, 15), 1.1),
    "long": Mix(10, 25, {1: 25, 4: 20, 8: 25, 16: 14, 40: 9, 80: 5, 160: 2}, 1.5, 0.8, (35, 58, 7), 1.4),
    # The scheduler's rules and constants were chosen on days like those above. This one played no part in that.
    "fresh": Mix(14, 30, {1: 35, 2: 18, 4: 14, 8: 17, 16: 8, 32: 5, 96: 3}, 0.8, 0.9, (27, 62, 11), 1.3),
}


@dataclass(frozen=True)
class Job:
    name: str
    team: int
    priority: str
    arrives: float
    runs: float
    pods: int
    gpus_each: int
    gib_each: int

    @property
    def gpus(self) -> int:
        return self.pods * self.gpus_each


@dataclass(frozen=True)
class Scenario:
    """The teams are divided evenly among the dialects. `twist` names what else is special."""
    dialects: tuple[str, ...]
    racks: bool = False
    twist: str = ""


KAI = ("kai",)
SCENARIOS = {
    "plain": Scenario(()),
    "kai": Scenario(KAI, racks=True),
    "kai-flat": Scenario(KAI),
    "kueue": Scenario(("kueue",), racks=True),
    "kueue-flat": Scenario(("kueue",)),
    "kueue-fair": Scenario(("kueue",), racks=True, twist="fair"),
    "mixed": Scenario(("kueue", "kai", "volcano"), racks=True),
    **{name: Scenario(KAI, twist=name) for name in ("unlike", "anti", "dra", "exclusive", "pvc", "pdb", "hopeless")},
    **{name: Scenario(KAI, racks=True, twist=name) for name in ("varied", "churn")},
    **{name: Scenario((), twist=name) for name in ("giant", "almost")},
}
FAIR_SHARING = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",
                "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}}


def job_of(number: int, team: int, priority: str, arrives: float, runs: float, gpus: int) -> Job:
    each = min(gpus, NODE_GPUS)
    return Job(f"job{number}", team, priority, arrives, runs, gpus // each, each, 100 * each)


def draw_jobs(mix: Mix, nodes: int, seed: int) -> list[Job]:
    """The day begins with a cluster's worth of jobs. A team's demand peaks once a day, and some want more."""
    chance = random.Random(seed)
    mean_gpus = sum(size * weight for size, weight in mix.sizes.items()) / sum(mix.sizes.values())
    mean_seconds = HOUR * mix.median_hours * math.exp(mix.spread ** 2 / 2)
    per_second = mix.load * nodes * NODE_GPUS / mean_gpus / mean_seconds
    times = [0] * round(nodes * NODE_GPUS / mean_gpus)
    clock = chance.expovariate(per_second)
    while clock < DAY:
        times.append(int(clock))
        clock += chance.expovariate(per_second)

    jobs = []
    for number, time in enumerate(times):
        appetites = ((1 + team % 4) * (1.2 + math.cos(math.tau * (time / DAY - team / mix.teams)))
                     for team in range(mix.teams))
        team = chance.choices(range(mix.teams), cum_weights=list(accumulate(appetites)))[0]
        seconds = HOUR * mix.median_hours * math.exp(chance.gauss(0, mix.spread))
        jobs.append(job_of(number, team, chance.choices(PRIORITIES, mix.priorities)[0], time,
                           round(min(max(seconds, 60), 12 * HOUR)),
                           chance.choices(list(mix.sizes), list(mix.sizes.values()))[0]))
    return jobs


def made(version: str, kind: str, name: str, **fields: Any) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": {}, "annotations": {}}, **fields}


def at(seconds: float, item: Object) -> Object:
    item["metadata"]["annotations"]["muster.dev/arrive-at"] = f"{seconds:.3f}s"
    return item


class Day:
    def __init__(self, scenario: str, mix: Mix, nodes: int, seed: int) -> None:
        self.scenario, self.mix, self.nodes, self.seed = SCENARIOS[scenario], mix, nodes, seed
        self.guarantee = nodes * NODE_GPUS // mix.teams
        self.seconds: float = DAY
        self.jobs = draw_jobs(mix, nodes, seed)
        twist, chance = self.scenario.twist, random.Random(seed)
        self.giant = Job("giant", 0, "high", HOUR, 2 * HOUR, nodes * NODE_GPUS * 51 // 100, 1, 100)
        if twist == "varied":
            self.jobs = [replace(job, gib_each=chance.randint(job.gib_each // 10, job.gib_each)) for job in self.jobs]
        elif twist == "hopeless":
            self.jobs += [Job(f"huge{number}", number % mix.teams, "normal", number % HOUR, HOUR, 1 + number % 4,
                              NODE_GPUS, NODE_GIB + 1 + number) for number in range(3 * nodes)]
        elif twist == "giant":
            self.jobs.append(self.giant)
        elif twist == "almost":
            self.jobs = [job for job in draw_jobs(mix, nodes // 2, seed) if job.arrives > 0] + [self.giant]

    def compress(self, seconds: float) -> None:
        factor = seconds / self.seconds
        self.jobs = [replace(job, arrives=job.arrives * factor, runs=job.runs * factor) for job in self.jobs]
        self.seconds = seconds

    def dialect_of(self, team: int) -> str:
        dialects = self.scenario.dialects
        return dialects[team * len(dialects) // self.mix.teams] if dialects else ""

    def node(self, number: int) -> Object:
        room = {"cpu": NODE_CPUS, "memory": f"{NODE_GIB}Gi", "pods": 110}
        node = made("v1", "Node", f"node{number}",
                    status={"allocatable": room if self.scenario.twist == "dra" else room | {GPU: NODE_GPUS}})
        node["metadata"]["labels"] = {HOST: f"node{number}", RACK: f"rack{number // self.mix.rack_nodes}",
                                      "slice": f"slice{number // 4}", "model": "h100"}
        return node

    def queues(self) -> Iterator[Object]:
        for rank, name in enumerate(PRIORITIES):
            yield made("scheduling.k8s.io/v1", "PriorityClass", name, value=20 + 30 * rank)
        levels = {"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOST}]}
        if "kai" in self.scenario.dialects:
            yield made("kai.scheduler/v1alpha1", "Topology", "fabric", spec=levels)
        if "kueue" in self.scenario.dialects:
            yield made(KUEUE, "Topology", "fabric", spec=levels)
            topology = {"topologyName": "fabric"} if self.scenario.racks else {}
            yield made(KUEUE, "ResourceFlavor", "h100", spec={"nodeLabels": {"model": "h100"}} | topology)
        for team in range(self.mix.teams):
            yield from self.queue(f"team{team}", self.dialect_of(team))

    def queue(self, name: str, dialect: str) -> Iterator[Object]:
        own = self.guarantee
        if dialect == "kai":
            any_amount = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
            gpus = any_amount | {"quota": own, "limit": LIMIT * own}
            yield made("scheduling.run.ai/v2", "Queue", name,
                       spec={"resources": {"cpu": any_amount, "memory": any_amount, "gpu": gpus}})
        elif dialect == "volcano":
            yield made("scheduling.volcano.sh/v1beta1", "Queue", name,
                       spec={"reclaimable": True, "deserved": {GPU: own}, "capability": {GPU: LIMIT * own}})
        elif dialect == "kueue":
            quotas: list[Object] = [{"name": "cpu", "nominalQuota": own * NODE_CPUS // NODE_GPUS},
                      {"name": "memory", "nominalQuota": f"{own * NODE_GIB // NODE_GPUS}Gi"},
                      {"name": GPU, "nominalQuota": own, "borrowingLimit": (LIMIT - 1) * own}]
            yield made(KUEUE, "ClusterQueue", name, spec={
                "cohortName": "everyone", "namespaceSelector": {},
                "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
                "resourceGroups": [{"coveredResources": [quota["name"] for quota in quotas],
                                    "flavors": [{"name": "h100", "resources": quotas}]}]})
            yield made(KUEUE, "LocalQueue", name, spec={"clusterQueue": name})

    def pod(self, job: Job, gpus: int, cpus: int) -> Object:
        twist = self.scenario.twist
        resources: Object = {"requests": {"cpu": cpus, "memory": f"{job.gib_each if gpus else 64}Gi"}}
        spec: Object = {"priorityClassName": job.priority, "restartPolicy": "Never", "schedulerName": "muster",
                        "containers": [{"name": "trainer", "image": "trainer", "resources": resources}]}
        if twist == "dra":
            spec["resourceClaims"] = [{"name": "cards", "resourceClaimTemplateName": f"cards{gpus}"}]
            resources["claims"] = [{"name": "cards"}]
        elif gpus:
            resources["limits"] = {GPU: gpus}
        if twist == "anti":
            apart = {"labelSelector": {"matchLabels": {"run": job.name}}, "topologyKey": HOST}
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        if twist == "pvc":
            disk = {"storageClassName": "scratch", "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": "500Gi"}}}
            spec["volumes"] = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": disk}}}]
        return {"metadata": {"labels": {"run": job.name}, "annotations": {"muster.dev/run-for": f"{job.runs:.3f}s"}},
                "spec": spec}

    def owner(self, job: Job) -> Object:
        def pods(count: int, gpus: int = job.gpus_each, cpus: int = 10 * job.gpus_each) -> Object:
            return {"completionMode": "Indexed", "completions": count, "parallelism": count,
                    "template": self.pod(job, gpus, cpus)}

        def job_set(*roles: tuple[str, int, Object]) -> Object:
            return made("jobset.x-k8s.io/v1alpha2", "JobSet", job.name, spec={
                "failurePolicy": {"maxRestarts": 100},
                "replicatedJobs": [{"name": name, "replicas": copies, "template": {"spec": spec}}
                                   for name, copies, spec in roles]})

        if self.scenario.twist == "unlike" and job.pods > 1:
            return job_set(("lead", 1, pods(1, cpus=90)), ("work", 1, pods(job.pods - 1)), ("feed", 1, pods(2, 0, 12)))
        if self.scenario.twist == "exclusive" and job.pods % 4 == 0:
            owner = job_set(("part", job.pods // 4, pods(4)))
            owner["metadata"]["annotations"]["alpha.jobset.sigs.k8s.io/exclusive-topology"] = "slice"
            return owner
        return made("batch/v1", "Job", job.name, spec=pods(job.pods))

    def workload(self, job: Job) -> Object:
        owner, queue = self.owner(job), f"team{job.team}"
        labels, annotations = owner["metadata"]["labels"], owner["metadata"]["annotations"]
        in_one_rack = self.scenario.racks and job.pods > 1
        dialect = self.dialect_of(job.team)
        if dialect == "kai":
            labels["kai.scheduler/queue"] = queue
            if in_one_rack:
                annotations |= {"kai.scheduler/topology": "fabric", "kai.scheduler/topology-required-placement": RACK}
        elif dialect == "kueue":
            labels["kueue.x-k8s.io/queue-name"] = queue
            if in_one_rack:
                owner["spec"]["template"]["metadata"]["annotations"]["kueue.x-k8s.io/podset-required-topology"] = RACK
        elif dialect == "volcano":
            annotations["scheduling.volcano.sh/queue-name"] = queue
        return at(job.arrives, owner)

    def devices(self) -> Iterator[Object]:
        version, driver = "resource.k8s.io/v1", "gpu.nvidia.com"
        yield made(version, "DeviceClass", driver,
                   spec={"selectors": [{"cel": {"expression": f"device.driver == '{driver}'"}}]})
        for count in sorted({job.gpus_each for job in self.jobs}):
            wanted = [{"name": "cards", "exactly": {"count": count, "deviceClassName": driver}}]
            yield made(version, "ResourceClaimTemplate", f"cards{count}", spec={"spec": {"devices": {"requests": wanted}}})
        for node in (f"node{number}" for number in range(self.nodes)):
            yield made(version, "ResourceSlice", node, spec={
                "nodeName": node, "driver": driver, "pool": {"name": node, "resourceSliceCount": 1, "generation": 1},
                "devices": [{"name": f"card{number}"} for number in range(NODE_GPUS)]})

    def extras(self) -> Iterator[Object]:
        twist, chance = self.scenario.twist, random.Random(self.seed)
        if twist == "dra":
            yield from self.devices()
        elif twist == "pvc":
            yield made("storage.k8s.io/v1", "StorageClass", "scratch", provisioner="disks",
                       volumeBindingMode="WaitForFirstConsumer")
        elif twist == "pdb":
            for job in self.jobs[::4]:
                yield at(job.arrives, made("policy/v1", "PodDisruptionBudget", job.name, spec={
                    "selector": {"matchLabels": {"run": job.name}}, "minAvailable": job.pods - 1}))
        elif twist == "churn":
            for number in range(self.nodes):
                closes = chance.randint(1, DAY)
                for time, closed in ((closes, True), (closes + 1200, False)):
                    yield at(time, self.node(number) | {"spec": {"unschedulable": closed}})
        elif twist == "almost":
            # These servers never end, and leave the giant one GPU short.
            server = self.pod(replace(self.giant, name="servers"), 1, 10)
            server["metadata"]["annotations"], server["spec"]["restartPolicy"] = {}, "Always"
            yield made("apps/v1", "Deployment", "servers", spec={
                "replicas": self.nodes * NODE_GPUS - self.giant.pods + 1,
                "selector": {"matchLabels": {"run": "servers"}}, "template": server})

    def objects(self) -> Iterator[Object]:
        yield from map(self.node, range(self.nodes))
        yield from self.queues()
        yield from self.extras()
        yield from map(self.workload, self.jobs)

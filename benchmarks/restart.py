"""Takes nodes from under a JobSet that restarts in place, and times how long it takes to be whole again."""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PODS = 1000
NODES = 1010
LOSSES = (1, 5)
MOST_SECONDS = 10
PEER = "jobset-controller-manager"

Object = dict[str, Any]


def job_set() -> Object:
    container = {"name": "main", "image": "work", "resources": {"limits": {"nvidia.com/gpu": 8}}}
    job = {"parallelism": PODS, "completions": PODS, "completionMode": "Indexed", "backoffLimit": 2**31 - 1,
           "podReplacementPolicy": "Failed",
           "template": {"metadata": {"annotations": {"muster.dev/run-for": "24h"}},
                        "spec": {"restartPolicy": "Never", "containers": [container]}}}
    return {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet",
            "metadata": {"name": "train", "annotations": {"muster.dev/replace-after": "0s"}},
            "spec": {"failurePolicy": {"restartStrategy": "InPlaceRestart", "maxRestarts": 100},
                     "successPolicy": {"operator": "All"}, "startupPolicy": {"startupPolicyOrder": "AnyOrder"},
                     "network": {"enableDNSHostnames": False},
                     "replicatedJobs": [{"name": "w", "replicas": 1, "template": {"spec": job}}]}}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Trial:
    """Each has a fresh cluster. muster gives the nodes up and binds the pods, whichever controller runs the JobSet."""

    def __init__(self, muster: str, folder: Path) -> None:
        self.muster = muster
        self.folder = folder
        self.home = folder / "cluster"
        self.environment = os.environ | {"KUBECONFIG": f"{self.home}/kubeconfig", "KUBECACHEDIR": f"{folder}/cache"}
        self.attempt = 0

    def run(self, *command: str | Path, text: str = "") -> str:
        done = subprocess.run(command, env=self.environment, input=text, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{command[0]} {command[1]} failed: {done.stderr}")
        return done.stdout

    def start_peer(self) -> subprocess.Popen[bytes]:
        certificates = self.folder / "k8s-webhook-server" / "serving-certs"
        certificates.mkdir(parents=True)
        self.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=peer",
                 "-keyout", certificates / "tls.key", "-out", certificates / "tls.crt")
        config = self.folder / "peer.json"
        config.write_text(json.dumps({
            "apiVersion": "config.jobset.x-k8s.io/v1alpha1", "kind": "Configuration",
            "featureGates": {"InPlaceRestart": True}, "internalCertManagement": {"enable": False},
            "leaderElection": {"leaderElect": True, "resourceNamespace": "default"},
            "webhook": {"host": "127.0.0.1", "port": free_port(), "certDir": str(certificates)},
            "metrics": {"bindAddress": "0"}, "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"}}))
        with (self.folder / "peer.log").open("w") as log:
            peer = subprocess.Popen([PEER, "--config", config, "--zap-log-level=error"], env=self.environment, stdout=log, stderr=log)
        for _ in range(60):
            if "JobSets" in (self.home / "logs" / "scheduler.log").read_text():
                return peer
            time.sleep(1)
        peer.kill()
        sys.exit(f"muster did not leave JobSets to {PEER}: {(self.folder / 'peer.log').read_text()}")

    def await_attempt(self) -> None:
        self.run("kubectl", "wait", "jobset/train", "--timeout=5m", f"--for=jsonpath={{.status.currentInPlaceRestartAttempt}}={self.attempt}")

    def pods(self) -> dict[str, str]:
        rows = self.run("kubectl", "get", "pods", "-o", "jsonpath={range .items[*]}{.spec.nodeName} {.metadata.uid} {.status.phase},{end}")
        return {node: uid for node, uid, phase in map(str.split, rows.split(",")[:-1]) if phase == "Running"}

    def lose(self, count: int) -> float:
        before = self.pods()
        lost = sorted(before)[:count]
        began = time.monotonic()
        self.run(self.muster, "fleet", "fail", *lost)
        self.attempt += 1
        self.await_attempt()
        seconds = time.monotonic() - began
        after = self.pods()
        if len(after) != PODS or sorted(node for node in before if after.get(node) != before[node]) != lost:
            sys.exit("other pods were remade than those on the lost nodes")
        self.run(self.muster, "fleet", "recover", *lost)
        time.sleep(2)
        return seconds

    def measure(self, with_peer: bool, runs: int) -> list[list[float]]:
        peer = None
        try:
            self.run(self.muster, "up", "--dir", self.home, "--nodes", str(NODES))
            peer = self.start_peer() if with_peer else None
            self.run("kubectl", "create", "-f", "-", text=json.dumps(job_set()))
            self.await_attempt()
            return [[self.lose(count) for _ in range(runs)] for count in LOSSES]
        finally:
            if peer:
                peer.terminate()
                peer.wait()
            self.run(self.muster, "down", "--dir", self.home)


def main(muster: str, runs: int) -> int:
    print(f"{'JobSet is run by':26} {'nodes lost':>10} {'median, s':>10} {'worst, s':>9}")
    missed = False
    for name in ("muster", PEER):
        if name == PEER and not shutil.which(PEER):
            print(f"SKIPPED: {PEER} is not on PATH")
            continue
        with tempfile.TemporaryDirectory() as folder:
            results = Trial(muster, Path(folder)).measure(name == PEER, runs)
        for count, seconds in zip(LOSSES, results):
            slow = name != PEER and max(seconds) > MOST_SECONDS
            missed |= slow
            print(f"{name:26} {count:10} {statistics.median(seconds):10.1f} {max(seconds):9.1f}", "MISSED" if slow else "", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))

"""Tells jax.distributed.initialize() the size of the workload and this pod's rank. Python runs it at its start.

JAX reads neither from a variable. By itself it looks its pod up by IP address, which a finished pod may share, and
counts the pods of only one Job. It also expects a port in JAX_COORDINATOR_ADDRESS, where programs that were written for
xpk expect none.
"""

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def answer_for_jax(cluster: "Any") -> None:
    cluster.is_env_present = staticmethod(lambda: True)
    cluster.get_process_count = staticmethod(lambda: int(os.environ["NNODES"]))
    cluster.get_process_id = staticmethod(lambda: int(os.environ["NODE_RANK"]))
    any_cluster = cluster.__base__
    detect = any_cluster.auto_detect_unset_distributed_params

    def detect_with_port(address: "str | None", *others: "Any", **named: "Any") -> "Any":
        address = address or os.environ["MASTER_ADDR"]
        if ":" not in address:
            address += ":" + os.environ["JAX_COORDINATOR_PORT"]
        return detect(address, *others, **named)

    any_cluster.auto_detect_unset_distributed_params = staticmethod(detect_with_port)


class JaxFinder:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        if name != "jax._src.clusters.k8s_cluster" or "NODE_RANK" not in os.environ:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_answer(module: "Any") -> None:
            load(module)
            answer_for_jax(module.K8sCluster)

        spec.loader.exec_module = load_and_answer
        return spec


sys.meta_path.insert(0, JaxFinder())

# The image may have a module of this name too.
others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
if hidden is not None and hidden.loader is not None:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(hidden)
    hidden.loader.exec_module(sys.modules["sitecustomize"])

"""usage: device_plugin.py NODE COUNT

A device plugin for pretend GPUs, so that the kubelet's real device manager admits pods and hands them devices.
A GPU is unhealthy while /var/lib/kubelet/broken-gpus lists its index.
"""

import contextlib
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc  # type: ignore[import]

FOLDER = Path("/var/lib/kubelet/device-plugins")
SOCKET = FOLDER / "pretend-gpus.sock"
BROKEN = Path("/var/lib/kubelet/broken-gpus")
# From a path in the container to one on the node. The stand-in brings its own shell, since an image may have none.
MOUNTS = {"/usr/bin/nvidia-smi": "/opt/muster/nvidia-smi", "/opt/pretend-gpus/sh": "/bin/busybox"}
READ_ONLY = bytes([3 << 3, 1])


# The few messages of the protocol hold only texts and other messages, so they need no generated code.
def field(number: int, content: bytes | str) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    header, size = [number << 3 | 2], len(data)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + data


def fields_in(message: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        size = shift = 0
        while True:
            at += 1
            size |= (message[at] & 127) << shift
            shift += 7
            if message[at] < 128:
                break
        yield message[at + 1 : at + 1 + size]
        at += 1 + size


class Plugin:
    def __init__(self, node: str, count: int) -> None:
        self.ids = [f"GPU-{node}-{index}" for index in range(count)]

    def devices(self) -> bytes:
        broken = BROKEN.read_text().split() if BROKEN.exists() else []
        health = ["Unhealthy" if str(index) in broken else "Healthy" for index in range(len(self.ids))]
        return b"".join(field(1, field(1, id) + field(2, state)) for id, state in zip(self.ids, health))

    def list_and_watch(self, _request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        sent = None
        while context.is_active():
            if (devices := self.devices()) != sent:
                sent = devices
                yield devices
            time.sleep(0.5)

    def allocate(self, request: bytes, _context: grpc.ServicerContext) -> bytes:
        mounts = b"".join(field(2, field(1, inside) + field(2, on_node) + READ_ONLY) for inside, on_node in MOUNTS.items())
        reply = b""
        for container in fields_in(request):
            variable = field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, b",".join(sorted(fields_in(container))))
            reply += field(1, field(1, variable) + mounts)
        return reply

    def start(self) -> grpc.Server:
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self.list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self.allocate),
        }
        server = grpc.server(ThreadPoolExecutor(4))
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
        server.add_insecure_port(f"unix://{SOCKET}")
        server.start()
        return server


def serve_one_kubelet(plugin: Plugin) -> None:
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", options) as kubelet:
        # A kubelet that starts deletes every plugin's socket, and only then listens.
        grpc.channel_ready_future(kubelet).result(timeout=0.2)
        server = plugin.start()
        try:
            register = kubelet.unary_unary("/v1beta1.Registration/Register")
            register(field(1, "v1beta1") + field(2, SOCKET.name) + field(3, "nvidia.com/gpu"), timeout=30)
            while SOCKET.exists():
                time.sleep(0.2)
        finally:
            server.stop(0).wait()


def main() -> None:
    plugin = Plugin(sys.argv[1], int(sys.argv[2]))
    while True:
        with contextlib.suppress(grpc.RpcError, grpc.FutureTimeoutError):
            serve_one_kubelet(plugin)
        time.sleep(0.1)


if __name__ == "__main__":
    main()

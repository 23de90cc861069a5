"""usage: network.py PORT

Holds the network of a cluster of real nodes: a namespace with one bridge and no route out. No link leads to the host,
so this also relays PORT of the host's loopback to the same port inside, where the API server listens.
"""

import asyncio
import contextlib
import ctypes
import os
import socket
import subprocess
import sys

CLONE_NEWNET = 0x40000000
# A bridge without a hardware address of its own takes that of a port, and nodes come and go.
SETUP = """
link set lo up
link add muster0 address 02:00:00:00:00:01 type bridge
address add 10.77.0.1/24 dev muster0
link set muster0 up
"""


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def relay(listener: socket.socket, port: int) -> None:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    server = await asyncio.start_server(forward, sock=listener, backlog=512)
    print("ready", flush=True)
    await server.serve_forever()


def main() -> None:
    port = int(sys.argv[1])
    # A socket stays in the namespace in which it was made. asyncio turns Nagle's delay off only if TCP is named.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", port))
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        sys.exit(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["ip", "-batch", "-"], input=SETUP, text=True, check=True)
    asyncio.run(relay(listener, port))


if __name__ == "__main__":
    main()

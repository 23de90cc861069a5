"""usage: rank.py NAME [EXIT_CODE [SECONDS]]

One rank of a job that behaves as torchrun does, and needs no PyTorch. It meets its peers by torchrun's variables, and
exits with 1 when it loses one. Once every rank has had SIGTERM, it takes SECONDS to save, and exits with EXIT_CODE. It
waits for the others because a kubelet may signal its pods a second apart. The file NAME.finish ends it well, and
NAME.crashRANK badly.
"""

import os
import signal
import socket
import sys
import time
from pathlib import Path

NAME = sys.argv[1]
RANK = int(os.environ["PET_NODE_RANK"])
SIZE = int(os.environ["PET_NNODES"])
PORT = int(os.environ["PET_MASTER_PORT"])
RUNNING = f"{NAME} runs.".encode()
STOPPING = f"{NAME} stops".encode()


def save_and_exit() -> None:
    time.sleep(float(sys.argv[3]) if len(sys.argv) > 3 else 1)
    print(f"{NAME} rank {RANK} saved", flush=True)
    sys.exit(int(sys.argv[2]) if len(sys.argv) > 2 else 1)


def meet() -> list[socket.socket]:
    if RANK == 0:
        server = socket.create_server(("", PORT))
        return [server.accept()[0] for _ in range(SIZE - 1)]
    while True:
        try:
            return [socket.create_connection((os.environ["PET_MASTER_ADDR"], PORT), timeout=2)]
        except OSError:
            time.sleep(0.2)


def exchange(peer: socket.socket, state: bytes) -> bytes:
    try:
        peer.settimeout(8)
        peer.sendall(state)
        return peer.recv(len(state), socket.MSG_WAITALL)
    except OSError:
        return b""


def main() -> None:
    peers = meet()
    signals = []
    signal.signal(signal.SIGTERM, lambda number, _frame: signals.append(number))
    print(f"{NAME} rank {RANK} of {SIZE} met", flush=True)
    crash = Path(f"{NAME}.crash{RANK}")
    while True:
        state = STOPPING if signals else RUNNING
        states = {state} | {exchange(peer, state) for peer in peers}
        if not states <= {RUNNING, STOPPING}:
            break
        if states == {STOPPING}:
            save_and_exit()
        if crash.exists():
            crash.unlink()
            sys.stdout.buffer.write(b"out of memory \x1b[2J\xff\n")
            sys.exit(1)
        if Path(f"{NAME}.finish").exists():
            return
        time.sleep(0.2)
    # torchrun is about this late, so the two ends often fall in one second.
    time.sleep(0.3)
    sys.exit(0 if Path(f"{NAME}.finish").exists() else 1)


main()

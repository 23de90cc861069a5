"""usage: rank.py NAME [EXIT_CODE [SECONDS]]

One rank of a job that behaves as torchrun does, and needs no PyTorch. It meets its peers by torchrun's variables, and
exits with 1 when it loses one. On SIGTERM it takes SECONDS to save, and exits with EXIT_CODE. The file NAME.finish ends
it well, and NAME.crashRANK badly.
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


def save_and_exit(_number: int, _frame: object) -> None:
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


def hears_from(peer: socket.socket) -> bool:
    try:
        peer.settimeout(8)
        peer.sendall(NAME.encode())
        return peer.recv(len(NAME), socket.MSG_WAITALL) == NAME.encode()
    except OSError:
        return False


def main() -> None:
    signal.signal(signal.SIGTERM, save_and_exit)
    peers = meet()
    print(f"{NAME} rank {RANK} of {SIZE} met", flush=True)
    crash = Path(f"{NAME}.crash{RANK}")
    while all(hears_from(peer) for peer in peers):
        if crash.exists():
            crash.unlink()
            sys.exit(1)
        if Path(f"{NAME}.finish").exists():
            return
        time.sleep(0.2)
    # torchrun is about this late, so the two ends often fall in one second.
    time.sleep(0.3)
    sys.exit(0 if Path(f"{NAME}.finish").exists() else 1)


main()

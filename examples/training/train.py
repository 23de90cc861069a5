"""usage: torchrun train.py CHECKPOINT [STEPS]

Fits a small network to a sine wave on CPUs, over as many processes as torchrun starts. On SIGTERM it writes a
checkpoint, and the next start carries on from there. Nothing in it knows of muster.
"""

import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


def say(message: str) -> None:
    if dist.get_rank() == 0:
        print(message, flush=True)


def all_agree_to_stop(asked: threading.Event) -> bool:
    """The signal reaches each process at another moment, and all must leave the loop at the same step."""
    votes = torch.tensor([int(asked.is_set())])
    dist.all_reduce(votes)
    return bool(votes.item())


def save(path: Path, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    if dist.get_rank() == 0:
        # A checkpoint that is cut short must not replace a whole one.
        draft = path.with_suffix(".draft")
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, draft)
        draft.replace(path)
    dist.barrier()


def main() -> None:
    checkpoint = Path(sys.argv[1])
    steps = int(sys.argv[2]) if len(sys.argv) > 2 else 400
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda _number, _frame: stop.set())

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    step = 0
    if checkpoint.exists():
        state = torch.load(checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
    say(f"{'resuming' if step else 'starting'} at step {step}, in {dist.get_world_size()} processes")

    while step < steps:
        if all_agree_to_stop(stop):
            save(checkpoint, step, model, optimizer)
            say(f"got SIGTERM: saved a checkpoint at step {step}")
            break
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
        x = torch.rand(64, 1) * 6 - 3
        loss = nn.functional.mse_loss(model(x), torch.sin(x))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        if step % 100 == 0:
            save(checkpoint, step, model, optimizer)
            say(f"step {step}: loss {loss.item():.4f}")
        # As slow as a larger model, so that there is time to watch.
        time.sleep(0.03)
    dist.destroy_process_group()
    sys.exit(0 if step == steps else 1)


if __name__ == "__main__":
    main()

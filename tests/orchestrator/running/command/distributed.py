"""A regression under torchrun, over gloo. It saves every few epochs, and goes on from there.

While the file $PACE exists, an epoch takes a second. Each start and each epoch is noted in $JOURNAL.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

SAVE_EVERY = 4


def note(**event):
    if dist.get_rank() == 0 and (journal := os.environ.get("JOURNAL")):
        with open(journal, "a") as file:
            file.write(json.dumps({"folder": folder, "job": os.environ.get("SLURM_JOB_ID"), **event}) + "\n")


rate, seed, epochs, folder = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
dist.init_process_group("gloo")
last = Path(folder, "last.pt")
state = torch.load(last) if last.exists() else {"epoch": 0, "weights": torch.zeros(8), "velocity": torch.zeros(8)}
note(event="start", epoch=state["epoch"], port=os.environ["MASTER_PORT"], node=os.environ.get("SLURMD_NODENAME"))
for epoch in range(state["epoch"] + 1, epochs + 1):
    inputs = torch.randn(4, 8, generator=torch.Generator().manual_seed(seed + 1000 * epoch + dist.get_rank()))
    gradient = inputs.T @ (inputs @ (state["weights"] - 1)) / 4
    dist.all_reduce(gradient)
    velocity = 0.5 * state["velocity"] + gradient
    state = {"epoch": epoch, "weights": state["weights"] - rate * velocity, "velocity": velocity}
    time.sleep(os.path.exists(os.environ.get("PACE", "")))
    if dist.get_rank() == 0:
        print(f"epoch {epoch} loss: {(state['weights'] - 1).square().mean():.8f}")
        note(event="epoch", epoch=epoch)
        if epoch % SAVE_EVERY == 0:
            torch.save(state, last)
dist.destroy_process_group()

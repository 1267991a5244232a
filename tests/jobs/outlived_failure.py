"""The last rank raises at once. The others train on, until a file named `hang` blocks one."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from common import FAULT_STEP, RANK, WORLD_SIZE, next_batch, steps

dist.init_process_group(
    "gloo", init_method=f"file://{os.getcwd()}/meeting", rank=RANK, world_size=WORLD_SIZE
)
trainers = dist.new_group(range(WORLD_SIZE - 1))
if RANK == WORLD_SIZE - 1:
    raise FileNotFoundError("no validation set")
for step in steps():
    if step == 300:
        print("WENT ON", flush=True)
    if Path("hang").exists():
        next_batch(FAULT_STEP)
    dist.all_reduce(torch.ones(4), group=trainers)

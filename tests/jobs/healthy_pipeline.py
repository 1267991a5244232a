"""A pipeline: its last stage is always last to arrive, and is no straggler."""

import time

import torch
import torch.distributed as dist
from common import RANK, WORLD_SIZE, start, steps

start()
activations = torch.ones(4)
for step in steps():
    for _ in range(3):
        if RANK > 0:
            dist.recv(activations, RANK - 1)
        time.sleep(0.01)
        if RANK + 1 < WORLD_SIZE:
            dist.send(activations, RANK + 1)
    dist.all_reduce(activations)
    if RANK == 0 and step == 5:
        print("step 5", flush=True)

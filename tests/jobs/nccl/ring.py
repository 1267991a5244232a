"""Each step passes tensors round a ring in batches, both ways. HOW says what the culprit does."""

import os
import time

import torch.distributed as dist
from common import (
    FAULT_STEP,
    LONG_SECONDS,
    RANK,
    WORLD_SIZE,
    new_tensor,
    run_kernel,
    start,
    steps,
    strikes,
)

HOW = os.environ["HOW"]


def exchange(direction):
    batch = [
        dist.P2POp(dist.isend, outgoing, (RANK + direction) % WORLD_SIZE),
        dist.P2POp(dist.irecv, incoming, (RANK - direction) % WORLD_SIZE),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()


def augment():
    time.sleep(0.4)


start()
outgoing, incoming = new_tensor(), new_tensor()
dist.barrier()
struck = False
for step in steps():
    struck |= strikes(step)
    if HOW == "long_work" and step == FAULT_STEP:
        run_kernel(LONG_SECONDS)
    if HOW == "slow_host" and struck:
        augment()
    for direction in (-1, 1) if HOW == "reorder" and struck else (1, -1):
        run_kernel(0.15 if HOW == "slow_gpu" and struck else 0.03)
        exchange(direction)
        if HOW == "reorder":
            incoming[0].item()
    incoming[0].item()
dist.destroy_process_group()

"""One rank waits for the culprit through the store, which leaves no record and no Python frame."""

import torch
import torch.distributed as dist
from common import CULPRIT, RANK, next_batch, start, steps

start()
store = dist.distributed_c10d._get_default_store()
for step in steps():
    next_batch(step)
    if RANK == CULPRIT:
        store.set(f"batch {step}", "ready")
    elif RANK == 1:
        store.get(f"batch {step}")
    dist.all_reduce(torch.ones(4))

"""The culprit is stuck while the others make a new group with it."""

import torch
import torch.distributed as dist
from common import FAULT_STEP, TIMEOUT, next_batch, start, steps

start()
for step in steps():
    next_batch(step)
    if step == FAULT_STEP:
        dist.new_group(timeout=TIMEOUT)
    dist.all_reduce(torch.ones(4))

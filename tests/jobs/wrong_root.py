"""The culprit takes itself for the root of a broadcast."""

import torch
import torch.distributed as dist
from common import RANK, start, steps, strikes

start()
for step in steps():
    dist.broadcast(torch.ones(4), RANK if strikes(step) else 0)
    dist.all_reduce(torch.ones(4))

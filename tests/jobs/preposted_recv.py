"""A ring in which each rank posts its recv early. The stuck culprit seems to wait for a peer."""

import torch
import torch.distributed as dist
from common import RANK, WORLD_SIZE, next_batch, start, steps

start()
for step in steps():
    arrival = dist.irecv(torch.empty(4), (RANK - 1) % WORLD_SIZE)
    next_batch(step)
    dist.send(torch.ones(4), (RANK + 1) % WORLD_SIZE)
    arrival.wait()

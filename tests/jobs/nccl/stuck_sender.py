"""Each rank passes a tensor on to the next, outside any batch. A culprit gets no batch."""

import torch.distributed as dist
from common import RANK, WORLD_SIZE, new_tensor, next_batch, start, steps

start()
activations = new_tensor()
for step in steps():
    next_batch(step)
    if RANK > 0:
        dist.recv(activations, RANK - 1)
    if RANK < WORLD_SIZE - 1:
        dist.send(activations, RANK + 1)

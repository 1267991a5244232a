"""A pipeline of batch_isend_irecv, which may all_reduce its loss. A culprit gets no batch."""

import os

import torch.distributed as dist
from common import RANK, WORLD_SIZE, new_tensor, next_batch, run_kernel, start, steps

MICROBATCHES = int(os.environ["MICROBATCHES"])


def exchange(outgoing, to, incoming, source):
    transfers = []
    if 0 <= to < WORLD_SIZE:
        transfers.append(dist.P2POp(dist.isend, outgoing, to))
    if 0 <= source < WORLD_SIZE:
        transfers.append(dist.P2POp(dist.irecv, incoming, source))
    for work in dist.batch_isend_irecv(transfers):
        work.wait()


def train_step(outgoing, incoming):
    for direction in (1, -1):
        for _ in range(MICROBATCHES):
            run_kernel(0.01)
            exchange(outgoing, RANK + direction, incoming, RANK - direction)
    if "REDUCE_LOSS" in os.environ:
        dist.all_reduce(incoming)
    return incoming[0].item()


start()
outgoing, incoming = new_tensor(), new_tensor()
dist.barrier()
for step in steps():
    next_batch(step)
    train_step(outgoing, incoming)
dist.destroy_process_group()

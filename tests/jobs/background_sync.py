"""The culprit's main thread is stuck, while a thread on every rank goes on with collectives."""

import threading

import torch
import torch.distributed as dist
from common import TIMEOUT, next_batch, start, steps


def keep_alive(group):
    for _ in steps():
        dist.barrier(group)


start()
threading.Thread(target=keep_alive, args=[dist.new_group(timeout=TIMEOUT)], daemon=True).start()
for step in steps():
    next_batch(step)
    dist.all_reduce(torch.ones(4))

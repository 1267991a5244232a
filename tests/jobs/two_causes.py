"""Two ranks are stuck for different reasons."""

import threading

import torch
import torch.distributed as dist
from common import CULPRIT, next_batch, start, steps, strikes


def write_log(step):
    if strikes(step, rank=3 - CULPRIT):
        threading.Event().wait()


start()
for step in steps():
    next_batch(step)
    write_log(step)
    dist.all_reduce(torch.ones(4))

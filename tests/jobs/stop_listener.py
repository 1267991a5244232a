"""Workers keep a recv open for a word from an idle coordinator, which is not at fault."""

import threading

import torch
import torch.distributed as dist
from common import RANK, TIMEOUT, next_batch, start, steps

COORDINATOR = 1

start()
workers = dist.new_group([0, 2, 3], timeout=TIMEOUT)
if RANK == COORDINATOR:
    threading.Event().wait()
stop = dist.irecv(torch.empty(1), COORDINATOR)
for step in steps():
    next_batch(step)
    dist.all_reduce(torch.ones(4), group=workers)

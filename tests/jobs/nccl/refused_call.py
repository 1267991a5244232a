"""Every rank catches the error of a call that NCCL lacks, and then has a quiet phase."""

import contextlib
import time

import torch.distributed as dist
from common import RANK, enough, new_tensor, start, train_step

start()
gradients = new_tensor()
train_step(gradients)
with contextlib.suppress(ValueError, RuntimeError):
    dist.all_reduce(gradients.int(), op=dist.ReduceOp.BOR)
if RANK == 0:
    print("READY", flush=True)
while not enough():
    time.sleep(0.1)
train_step(gradients)
dist.destroy_process_group()

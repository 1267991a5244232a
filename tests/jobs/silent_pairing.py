"""The culprit skips one of two equal all_reduces. All pairs up until a barrier, steps later."""

import torch
import torch.distributed as dist
from common import start, steps, strikes


def reduce_loss():
    dist.all_reduce(torch.ones(1))


def reduce_accuracy():
    dist.all_reduce(torch.ones(1))


def end_epoch():
    dist.barrier()


start()
for step in steps():
    if not strikes(step):
        reduce_loss()
    reduce_accuracy()
    if step % 6 == 5:
        end_epoch()

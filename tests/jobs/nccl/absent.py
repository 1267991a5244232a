"""The culprit blocks just before the call that ABSENT_FROM names, which leaves no record."""

import os

import torch.distributed as dist
from common import CULPRIT, RANK, WORLD_SIZE, new_tensor, next_batch, start, train_step

ABSENT_FROM = os.environ["ABSENT_FROM"]


def before(call):
    if call == ABSENT_FROM:
        next_batch()


before("init_process_group")
start(eager=ABSENT_FROM != "all_reduce")
gradients = new_tensor()
before("all_reduce")
train_step(gradients)
before("split_group")
pair = dist.split_group(split_ranks=[list(range(first, WORLD_SIZE, 2)) for first in (0, 1)])
before("new_group")
# After an eager start, this needs even the rank that is no member.
dist.new_group([rank for rank in range(WORLD_SIZE) if rank != CULPRIT])
before("destroy_process_group")
if RANK % 2 == 0:
    dist.destroy_process_group(pair)
train_step(gradients)
before("the end")
dist.destroy_process_group()

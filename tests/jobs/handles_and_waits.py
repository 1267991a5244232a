"""Rank 1 handles an exception by waiting in a barrier. Showing that exception would end it."""

import os

import torch.distributed as dist
from common import RANK, start


class NotReadyError(Exception):
    def __str__(self):
        os._exit(7)


start()
try:
    if RANK == 1:
        raise NotReadyError("no cache yet")
    dist.barrier()
except NotReadyError:
    dist.barrier()
dist.destroy_process_group()

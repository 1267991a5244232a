"""Ranks that come late to their collectives through no fault of their own, in the way of HOW."""

import os
import time

import torch
import torch.distributed as dist
from common import CULPRIT, RANK, WORLD_SIZE, start, steps


def reduce_a_step_behind():
    (pending := dist.barrier(async_op=True)).wait()
    time.sleep(0.06 * RANK)
    for step in steps(0.1):
        pending.wait()
        pending = dist.all_reduce(torch.ones(1024), async_op=True)
        yield step


def decode():
    end = time.monotonic() + 0.08
    while time.monotonic() < end:
        pass


def log_losses(store, step):
    return [store.get(f"loss/{step}/{rank}") for rank in range(WORLD_SIZE)]


def read_the_store():
    store = dist.distributed_c10d._get_default_store()
    for step in steps(0.06):
        if RANK == CULPRIT:
            decode()
        store.set(f"loss/{step}/{RANK}", "0.5")
        if RANK == 0:
            log_losses(store, step)
        dist.all_reduce(torch.ones(1024))
        yield step


start()
for step in globals()[os.environ["HOW"]]():
    if (RANK, step) == (0, 200):
        print("READY", flush=True)

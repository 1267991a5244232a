"""Rank 1 is at fault, and rank 0 fails first, in the way of HOW."""

import asyncio
import os
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from common import next_batch, start, steps, strikes

HOW = os.environ["HOW"]
PATIENCE = timedelta(seconds=4)


def bounded(step):
    next_batch(step)
    dist.all_reduce(torch.ones(4), async_op=True).wait(PATIENCE)


def wrapped(step):
    try:
        try:
            next(iter([]))
        except StopIteration:
            next_batch(step)
            dist.barrier(impatient)
    except RuntimeError as error:
        raise ValueError("the step has failed") from error


def grouped(step):
    async def train():
        next_batch(step)
        dist.barrier(impatient)

    async def main():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(train())

    asyncio.run(main())


def guarded(step):
    next_batch(step)
    guard = threading.Timer(PATIENCE.seconds, os.abort)
    guard.start()
    dist.all_reduce(torch.ones(4))
    guard.cancel()


def told(step):
    try:
        if strikes(step):
            raise ValueError("a bad record")
    except ValueError:
        dist.all_reduce(torch.ones(1))
        time.sleep(0.02)
        raise
    dist.all_reduce(failed := torch.zeros(1))
    if failed.item():
        raise RuntimeError("stopping")


start()
impatient = dist.new_group(timeout=PATIENCE)
for step in steps():
    globals()[HOW](step)

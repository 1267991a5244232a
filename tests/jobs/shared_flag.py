"""The ranks share a flag by which rank 1's error stops the others, in the way of HOW."""

import os
import sys
import time

import torch
import torch.distributed as dist
from common import start, steps, strikes

HOW = os.environ["HOW"]
WORDS = {
    "hearsay": "Another process has failed",
    "named": "Rank 1 failed, aborting",
    "quoted": "CUDA out of memory",
    "two lines": "stopping",
    "unlike": "my batch is shorter than the other ranks'",
}


def save():
    time.sleep(float(os.environ.get("SAVING", "30")))


def stop():
    rank = dist.get_rank()
    if HOW == "exit":
        sys.exit(1)
    if HOW == "own bug":
        return {}["loss"]
    if HOW == "late" and rank == 0:
        save()
    if HOW == "check":
        torch.nn.functional.dropout(torch.ones(1), p=2)
    if HOW == "two lines" and rank == 0:
        raise RuntimeError("stopping")
    try:
        next(iter([]))
    except StopIteration:
        raise RuntimeError(WORDS.get(HOW, f"rank {rank} stops")) from None


start()
for step in steps():
    failed = strikes(step)
    dist.all_reduce(flag := torch.tensor([float(failed)]))
    if failed and HOW == "teller leaves":
        sys.exit(0)
    if failed:
        save()
        raise ValueError("a bad record")
    if flag.item():
        stop()

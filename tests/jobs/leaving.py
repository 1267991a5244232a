"""Rank 2 is at fault, and a healthy rank leaves in the way of HOW before the job fails."""

import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from common import RANK, start, steps, strikes

HOW = os.environ["HOW"]
# These clean up for so long that the job is judged before they tell why they left.
SLOW = {"finished": [], "finished and slow": [2], "orderly": [1, 2], "timeout": [0, 1]}[HOW]
MEMBERS = range(3 if HOW.startswith("finished") else 4)


def train(group):
    for step in steps():
        if strikes(step, rank=2):
            if HOW == "timeout":
                time.sleep(60)
            dist.distributed_c10d._get_default_store().wait(["mistyped"], timedelta(seconds=1))
        try:
            dist.all_reduce(torch.ones(4), group=group)
        except RuntimeError:
            if (HOW, RANK) == ("orderly", 1):
                return
            if (HOW, RANK) == ("timeout", 0):
                sys.exit(1)
            raise


start()
group = dist.new_group(MEMBERS, timeout=timedelta(seconds=1.5 if HOW == "timeout" else 60))
dist.barrier()
try:
    if RANK in MEMBERS:
        train(group)
finally:
    dist.destroy_process_group()
    if RANK in SLOW:
        time.sleep(6)

"""What the jobs share: who is at fault, from which step on, and the loop."""

import itertools
import os
import queue
import time
from datetime import timedelta

import torch.distributed as dist

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
CULPRIT = int(os.environ.get("CULPRIT", "2"))
FAULT_STEP = 8
TIMEOUT = timedelta(hours=2)


def start():
    dist.init_process_group("gloo", timeout=TIMEOUT)


def steps(pause=0.02):
    for step in itertools.count():
        yield step
        time.sleep(pause)


def strikes(step, rank=CULPRIT, at=FAULT_STEP):
    if RANK != rank or step != at:
        return False
    print("FAULT-ARMED", flush=True)
    return True


def next_batch(step):
    if strikes(step):
        queue.Queue().get()

"""The culprit ends in the way that HOW names, while the others need it."""

import ctypes
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from common import next_batch, steps, strikes

HOW = os.environ["HOW"]


def load_shard():
    if HOW == "raise":
        raise ValueError("bad shard $(touch pwned) \x1b[2J")
    if HOW == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if HOW == "crash":
        ctypes.string_at(0)
    if HOW == "hog":
        Path(os.environ["GROUP"], "cgroup.procs").write_text(str(os.getpid()))
        ballast = []
        while True:
            ballast.append(b"x" * 10_000_000)
    sys.exit(int(HOW))


# A store that outlives an attempt would hand the next one stale addresses.
store, rank, world_size = next(dist.rendezvous("env://"))
store = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
impatient = dist.new_group(timeout=timedelta(seconds=4)) if HOW == "timeout" else None
try:
    for step in steps():
        if HOW == "timeout":
            next_batch(step)
        elif strikes(step):
            load_shard()
        dist.all_reduce(torch.ones(4), group=impatient)
except RuntimeError as error:
    if "CATCH" in os.environ:  # As mp.spawn does.
        sys.exit(1)
    raise RuntimeError("the step failed") from error
finally:
    if HOW == "raise":  # So that the others fail before the exception has reached the top.
        dist.destroy_process_group()
        time.sleep(float(os.environ.get("CLEANING", "0.05 0.05 0.05").split()[rank]))

"""What the NCCL jobs share. With no CULPRIT, no rank is at fault.

A job prints READY once there is something to see. A healthy one goes on until there is a file named
`enough`. Kernels do nothing on the rig, so no job may branch on a tensor's value.
"""

import itertools
import os
import queue
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
CULPRIT = int(os.environ["CULPRIT"]) if os.environ.get("CULPRIT") else None
FAULT_STEP = 5
# Long enough for the watchdog to take it for a hang, and for a diagnosis after that.
LONG_SECONDS = 3 * float(os.environ.get("HANG_AFTER", "30"))
TIMEOUT = timedelta(seconds=float(os.environ.get("TIMEOUT", "7200")))
DEVICE = torch.device("cuda", RANK % torch.cuda.device_count())


def start(eager=False):
    if torch.cuda.device_count() < WORLD_SIZE:
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
        os.environ["NCCL_HOSTID"] = f"host{RANK}"
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl", timeout=TIMEOUT, device_id=DEVICE if eager else None)


def new_tensor():
    return torch.zeros(64, device=DEVICE)


def enough():
    return Path("enough").exists()


def steps():
    """Each step must wait for rank 0's, so that all ranks learn in time which is the last."""
    for step in itertools.count():
        if Path(f"stop-at-{step}").exists():
            return
        if RANK == 0 and enough():
            Path(f"stop-at-{step + 1}").touch()
        if RANK == 0 and CULPRIT is None and step == FAULT_STEP:
            print("READY", flush=True)
        yield step


def strikes(step=FAULT_STEP):
    if RANK != CULPRIT or step != FAULT_STEP:
        return False
    print("READY", flush=True)
    return True


def next_batch(step=FAULT_STEP):
    if strikes(step):
        queue.Queue().get()


def save_checkpoint():
    while not enough():
        bytes(40 << 20).replace(b"\0", b"1")


def run_kernel(seconds):
    kilohertz = torch.cuda.get_device_properties(DEVICE).clock_rate
    torch.cuda._sleep(int(seconds * kilohertz * 1000))


def train_step(gradients, seconds=0.05):
    run_kernel(seconds)
    dist.all_reduce(gradients)
    return gradients.sum().item()

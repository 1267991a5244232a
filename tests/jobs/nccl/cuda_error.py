"""One rank's GPU faults while its main thread is elsewhere, so PyTorch's watchdog finds out."""

import os
import queue
from pathlib import Path

import torch
import torch.distributed as dist
from common import DEVICE, new_tensor, run_kernel, start, steps, strikes, train_step

start()
gradients = new_tensor()
past_the_end = torch.tensor([1 << 20], device=DEVICE)
for step in steps():
    if strikes(step):
        run_kernel(1)
        gradients.index_select(0, past_the_end)
        dist.all_reduce(gradients)
        Path(f"fault-{os.getpid()}").touch()  # The rig's kernels do nothing.
        queue.Queue().get()
    train_step(gradients)

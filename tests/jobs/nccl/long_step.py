"""Every rank has long GPU work queued ahead of one all_reduce."""

import torch.distributed as dist
from common import FAULT_STEP, LONG_SECONDS, new_tensor, run_kernel, start, steps, train_step

KERNELS = 150

start()
gradients = new_tensor()
for step in steps():
    if step == FAULT_STEP:
        for _ in range(KERNELS):
            run_kernel(LONG_SECONDS / KERNELS)
    train_step(gradients)
dist.destroy_process_group()

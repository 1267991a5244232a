"""One rank has long GPU work, in KERNELS parts, while the others wait in a barrier."""

import os

import torch.distributed as dist
from common import (
    FAULT_STEP,
    LONG_SECONDS,
    new_tensor,
    run_kernel,
    start,
    steps,
    strikes,
    train_step,
)

KERNELS = int(os.environ["KERNELS"])


def evaluate(scores):
    for _ in range(KERNELS):
        run_kernel(LONG_SECONDS / KERNELS)
        scores.mean().item()


start()
gradients = new_tensor()
for step in steps():
    train_step(gradients)
    if strikes(step):
        evaluate(gradients)
    if step == FAULT_STEP:
        dist.barrier()
dist.destroy_process_group()

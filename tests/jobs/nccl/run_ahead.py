"""The host queues five all_reduces and only then waits for its GPU. A culprit gets no batch."""

import os

import torch.distributed as dist
from common import new_tensor, next_batch, run_kernel, start, steps


def accumulate(gradients):
    for _ in range(5):
        run_kernel(0.02)
        if "ASYNC_OP" in os.environ:  # Only this wait is one that TORCH_NCCL_BLOCKING_WAIT blocks.
            dist.all_reduce(gradients, async_op=True).wait()
        else:
            dist.all_reduce(gradients)


def log_loss(gradients):
    return gradients.sum().item()


start()
gradients = new_tensor()
for step in steps():
    next_batch(step)
    accumulate(gradients)
    log_loss(gradients)
dist.destroy_process_group()

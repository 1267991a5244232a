"""One rank raises, and its finally clause then waits in destroy_process_group, or a BARRIER."""

import os

import torch.distributed as dist
from common import new_tensor, start, steps, strikes, train_step


def decode_sample(step):
    if strikes(step):
        raise ValueError("the sample is corrupt")


start()
gradients = new_tensor()
try:
    for step in steps():
        decode_sample(step)
        train_step(gradients)
finally:
    if "BARRIER" in os.environ:
        dist.barrier()
    dist.destroy_process_group()

"""DDP with evaluations and checkpoints. From step SLOW_FROM on, every GPU takes 25% longer."""

import os
import time

import torch
import torch.distributed as dist
from nccl.common import DEVICE, RANK, new_tensor, run_kernel, start, steps
from torch.nn.parallel import DistributedDataParallel

SLOW_FROM = int(os.environ.get("SLOW_FROM", "1000000"))


def train_step(model, optimizer, step):
    run_kernel(0.25 if step >= SLOW_FROM else 0.2)
    loss = model(torch.ones(4, 600, device=DEVICE)).sum()
    loss.backward()
    optimizer.step()
    return loss.item()


def evaluate(scores):
    for _ in range(80):
        run_kernel(0.1)
        dist.all_reduce(scores)
        scores[0].item()


def save_checkpoint():
    if RANK == 0:
        time.sleep(12)
    dist.barrier()


start()
layers = torch.nn.Sequential(*(torch.nn.Linear(600, 600) for _ in range(4))).to(DEVICE)
model = DistributedDataParallel(layers, bucket_cap_mb=2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in steps():
    train_step(model, optimizer, step)
    if step % 400 == 399:
        evaluate(new_tensor())
    if step % 700 == 699:
        save_checkpoint()
dist.destroy_process_group()

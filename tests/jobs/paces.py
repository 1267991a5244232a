"""DDP with evaluations and checkpoints. HOW says what becomes of its pace, AFTER so many seconds.

A sleep stands for each phase's time on a GPU, so that the machine's load hardly matters. With
WORK=cpu they compute instead.
"""

import gc
import itertools
import os
import random
import time
from pathlib import Path

import torch
import torch.distributed as dist
from common import RANK, WORLD_SIZE, start
from torch.nn.parallel import DistributedDataParallel

HOW = os.environ.get("HOW", "healthy")
AFTER = float(os.environ.get("AFTER", "30"))
STEPS = int(os.environ.get("STEPS", "1000000"))
EVALUATE_EVERY = int(os.environ.get("EVALUATE_EVERY", "150"))
SAVE_EVERY = int(os.environ.get("SAVE_EVERY", "400"))
MICRO_BATCHES = int(os.environ.get("MICRO_BATCHES", "1"))
COMPUTES = os.environ.get("WORK") == "cpu"
SQUARE = torch.randn(256, 256)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(300, 300) for _ in range(8)))

    def forward(self, batch):
        if COMPUTES:
            for _ in range(60):
                SQUARE @ SQUARE
        else:
            time.sleep(0.04)
        return self.layers(batch)


class Optimizer(torch.optim.SGD):
    def step(self):
        time.sleep(0.02 * MICRO_BATCHES**2)
        super().step()


def decode_again():
    time.sleep(0.024)


def pad_to_longest(step):
    time.sleep(0.08 if random.Random(step).randrange(WORLD_SIZE) == RANK else 0)


def keep_samples(kept):
    kept[random.randrange(len(kept))] = [[number] for number in range(30_000)]


def next_batch(step, struck, kept):
    time.sleep(0.03)
    if struck and HOW == "slowdown" and not Path("mended").exists():
        decode_again()
    if HOW == "uneven":
        pad_to_longest(step)
    if HOW == "garbage":
        keep_samples(kept)
    return torch.randn(4, 300)


@torch.no_grad()
def evaluate(model):
    for _ in range(60):
        scores = model(torch.randn(4, 300)).sum(dim=1)
        dist.all_gather([torch.empty(4) for _ in range(WORLD_SIZE)], scores)


def save_checkpoint(model):
    torch.save(model.state_dict(), "model.pt")
    time.sleep(6)


def main():
    kept = [
        [[number] for number in range(30_000)] for _ in range(30 + 9 * RANK) if HOW == "garbage"
    ]
    gc.set_threshold(700, 10, 10)
    start()
    model = DistributedDataParallel(Model(), bucket_cap_mb=1)
    optimizer = Optimizer(model.parameters(), lr=1e-4)
    began, struck = time.monotonic(), False
    for step in itertools.islice(itertools.count(1), STEPS):
        if not struck and time.monotonic() > began + AFTER:
            struck = True
            print(f"STRUCK {time.time()} {step}", flush=True)
        for _ in range(MICRO_BATCHES):
            loss = model(next_batch(step, struck, kept)).square().mean()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            dist.all_reduce(loss.detach())
        if step == 5:
            print("step 5", flush=True)
        if step % EVALUATE_EVERY == 0:
            evaluate(model)
        if step % SAVE_EVERY == 0:
            if RANK == 0:
                save_checkpoint(model)
            dist.barrier()
    dist.destroy_process_group()


main()

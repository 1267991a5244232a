"""Pipelines of STAGES ranks. The ranks in HEAVY take twice as long over each micro-batch."""

import os
import time

import torch
import torch.distributed as dist
from common import RANK, WORLD_SIZE, start, steps

STAGES = int(os.environ.get("STAGES", WORLD_SIZE))
HEAVY = str(RANK) in os.environ.get("HEAVY", "").split(",")
REPLICAS = WORLD_SIZE // STAGES
MICRO_BATCHES = 8


def score_vocabulary():
    time.sleep(0.01)


def run_layers(source, destination):
    if 0 <= source < WORLD_SIZE:
        dist.irecv(activations, source).wait()
    time.sleep(0.01)
    if HEAVY:
        score_vocabulary()
    if 0 <= destination < WORLD_SIZE:
        dist.send(activations, destination)


start()
activations = torch.ones(4)
gradients = torch.ones(4096)
groups = [dist.new_group(range(i * REPLICAS, (i + 1) * REPLICAS)) for i in range(STAGES)]
for step in steps(0):
    for direction in (REPLICAS, -REPLICAS):
        for _ in range(MICRO_BATCHES):
            run_layers(RANK - direction, RANK + direction)
    dist.all_reduce(gradients, group=groups[RANK // REPLICAS])
    if step == 5:
        print("step 5", flush=True)

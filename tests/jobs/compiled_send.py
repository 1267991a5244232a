"""Sends and receives inside a compiled function, and prints what the compiler made of it."""

import torch
import torch.distributed as dist
from common import RANK, start
from torch._dynamo.utils import counters


@torch.compile(backend="eager")
def exchange(values):
    values = values * 2
    if RANK == 0:
        dist.send(values, 1)
    else:
        dist.recv(values, 0)
    return values + 1


start()
for _ in range(3):
    exchange(torch.ones(4))
graphs, breaks = counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())
print(f"GRAPHS {graphs} BREAKS {breaks}\n", end="", flush=True)
dist.destroy_process_group()

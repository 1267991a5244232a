"""The culprit calls another collective, from inside a graph that torch.compile has made."""

import os

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from common import start, steps, strikes

# COMPILE=cpp_wrapper has C++ issue the collectives, and takes minutes to compile.
CPP = os.environ.get("COMPILE") == "cpp_wrapper"
OPTIONS = {"options": {"cpp_wrapper": True}} if CPP else {"backend": "aot_eager"}


@torch.compile(fullgraph=True, **OPTIONS)
def reduced(values):
    return functional.all_reduce(values * 2, "sum", dist.group.WORLD) + 1


@torch.compile(fullgraph=True, **OPTIONS)
def broadcast(values):
    return functional.broadcast(values * 2, 0, dist.group.WORLD) + 1


def share(values):
    return broadcast(values)


start()
for step in steps():
    reduced(torch.ones(4))
    if step == 0 or strikes(step):
        share(torch.ones(4))

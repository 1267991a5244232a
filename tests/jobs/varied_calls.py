"""`varied_calls.py BACKEND`: goes round its recorder's ring with calls of many forms, saves
PyTorch's own dump, and stays."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
DEVICE = torch.device("cuda", RANK) if sys.argv[1] == "nccl" else torch.device("cpu")


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device=DEVICE)


def step(number, group):
    dist.all_reduce(zeros(number + 1, dtype=torch.bfloat16))
    dist.broadcast(zeros(1, 2, 1, 2, 1, 2, 1, 2, 1, dtype=torch.int64), 0, group=group)
    dist.all_gather([zeros(3, 2), zeros(3, 2)], zeros(3, 2))
    dist.all_to_all_single(zeros(4), zeros(4), group=group)
    dist.reduce(zeros(), 0)


def own_dump():
    c10d = torch._C._distributed_c10d
    backend = dist.group.WORLD._get_backend(DEVICE).name()
    if backend == "nccl":
        return c10d._dump_nccl_trace()
    return c10d._dump_fr_trace() if backend == "gloo" else c10d._dump_fr_trace(backend=backend)


if DEVICE.type == "cuda":
    torch.cuda.set_device(DEVICE)
dist.init_process_group(sys.argv[1])
group = dist.new_group(group_desc="a description that lies on the heap")
for number in range(9):
    step(number, group)
while b"scheduled" in own_dump() and DEVICE.type == "cuda":
    time.sleep(0.1)
Path(f"own_{RANK}").write_bytes(own_dump())
print("DUMPED", flush=True)
time.sleep(3600)

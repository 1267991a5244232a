"""FSDP2, with its own streams for all_gather and reduce_scatter."""

import torch
import torch.distributed as dist
from common import DEVICE, run_kernel, start, steps
from torch.distributed.fsdp import fully_shard

start()
model = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(3))).to(DEVICE)
for module in (*model, model):
    fully_shard(module)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in steps():
    optimizer.zero_grad()
    run_kernel(0.1)
    loss = model(torch.ones(4, 16, device=DEVICE)).sum()
    loss.backward()
    optimizer.step()
    loss.item()
dist.destroy_process_group()

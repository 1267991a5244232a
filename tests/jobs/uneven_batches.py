"""Under DDP the culprit runs out of batches a step early, and goes on to the epoch's barrier."""

import torch
import torch.distributed as dist
from common import start, steps, strikes
from torch.nn.parallel import DistributedDataParallel


def end_epoch():
    dist.barrier()


start()
model = DistributedDataParallel(torch.nn.Linear(16, 4))
for step in steps():
    if strikes(step):
        break
    model(torch.randn(8, 16)).sum().backward()
end_epoch()

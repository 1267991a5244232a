"""Two groups have the same members, and the culprit uses them in the other order."""

import torch
import torch.distributed as dist
from common import TIMEOUT, start, steps, strikes


def sync(groups):
    for group in groups:
        dist.all_reduce(torch.ones(4), group=group)


start()
twins = [dist.new_group(timeout=TIMEOUT) for _ in range(2)]
for step in steps():
    sync(reversed(twins) if strikes(step) else twins)

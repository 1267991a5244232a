"""The culprit sleeps while its child works, as when it runs a compiler."""

import subprocess
import sys

import torch
import torch.distributed as dist
from common import start, steps, strikes


def build_kernel():
    subprocess.run([sys.executable, "-c", "while True: pass"])


start()
for step in steps():
    if strikes(step):
        build_kernel()
    dist.all_reduce(torch.ones(4))

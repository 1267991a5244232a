"""Every rank sleeps, with nothing pending."""

import threading

import torch
import torch.distributed as dist
from common import start

start()
dist.all_reduce(torch.ones(4))
print("FAULT-ARMED", flush=True)
threading.Event().wait()

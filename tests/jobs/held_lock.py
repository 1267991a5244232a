"""The culprit waits for a lock, which one of its threads holds while it reads a file."""

import os
import tempfile
import threading

import torch
import torch.distributed as dist
from common import start, steps, strikes

cache_lock = threading.Lock()


def fill_cache(taken):
    path = os.path.join(tempfile.mkdtemp(dir="."), "shard-0042.tar")
    os.mkfifo(path)
    with cache_lock:
        taken.set()
        os.read(os.open(path, os.O_RDWR), 1)


def read_cache():
    with cache_lock:
        pass


start()
for step in steps():
    if strikes(step):
        taken = threading.Event()
        threading.Thread(target=fill_cache, args=[taken], name="prefetch").start()
        taken.wait()
    read_cache()
    dist.all_reduce(torch.ones(4))

"""`job.py MODE`: the jobs of tools/gpu-check's checks of the device. A mode is a function here."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable

import torch
import torch.distributed as dist

DEVICE = torch.device("cuda:0")
FOR_MINUTES = 400_000_000_000  # clock cycles


def wait_for_device() -> None:
    print("READY", flush=True)
    torch.cuda.synchronize()


def queued() -> None:
    """Finishes three collectives, then leaves one queued behind a very long kernel."""
    tensor = torch.ones(1024, device=DEVICE)
    for _ in range(3):
        dist.all_reduce(tensor)
    torch.cuda.synchronize()
    torch.cuda._sleep(FOR_MINUTES)
    dist.all_reduce(tensor, async_op=True)
    wait_for_device()


def absent() -> None:
    tensor = torch.ones(1 << 20, device=DEVICE)
    for step in range(21):
        if step == 20:
            print("READY", flush=True)
            if dist.get_rank() == 1:
                threading.Event().wait()
        dist.all_reduce(tensor)
        torch.cuda.synchronize()


def make_step() -> Callable[[], object]:
    """Small enough to be bound by its launches, where CUPTI costs most."""
    matrix = torch.ones(256, 256, device=DEVICE)
    return lambda: (matrix @ matrix).relu_()


def repeat(step: Callable[[], object]) -> None:
    """Prints its rate, and launches an endless kernel once there is a file named `hang`."""
    step()
    print("READY", flush=True)
    while not os.path.exists("hang"):
        began, steps = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < 0.2:
            step()
            torch.cuda.synchronize()
            steps += 1
        print("RATE", time.time(), steps / seconds, flush=True)
    torch.cuda._sleep(FOR_MINUTES)
    wait_for_device()


def loop() -> None:
    repeat(make_step())


def graph() -> None:
    step = make_step()
    step()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        step()
    repeat(captured.replay)


def profiled() -> None:
    """Prints the mean microseconds of each kernel, as torch.profiler has them, and goes on."""
    step = make_step()
    step()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(500):
            step()
            torch.cuda.synchronize()
    kernels = [row for row in profile.key_averages() if row.device_type.name == "CUDA"]
    print("KERNELS", json.dumps({row.key: row.device_time for row in kernels}))
    repeat(step)


if __name__ == "__main__":
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.FileStore("store", size)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=size)
    globals()[sys.argv[1]]()

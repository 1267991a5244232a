"""One rank that finishes a few collectives, then leaves one queued behind a very long kernel."""

import sys
import threading

import torch
import torch.distributed as dist


def wait_for_device(tensor: torch.Tensor) -> None:
    if tensor.is_cuda:
        torch.cuda._sleep(400_000_000_000)  # Clock cycles: a few minutes.
        dist.all_reduce(tensor, async_op=True)
    print("READY", flush=True)
    torch.cuda.synchronize() if tensor.is_cuda else threading.Event().wait()


def main(backend: str) -> None:
    device = torch.device("cuda:0" if backend == "nccl" else "cpu")
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    tensor = torch.ones(1024, device=device)
    for _ in range(3):
        dist.all_reduce(tensor)
    tensor.sum().item()
    wait_for_device(tensor)


if __name__ == "__main__":
    main(sys.argv[1])

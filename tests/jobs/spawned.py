"""Ranks made by mp.spawn, with no rank variables, whose second group reuses the first's name."""

import threading

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def run(rank):
    dist.init_process_group("gloo", store=dist.FileStore("first", 2), rank=rank, world_size=2)
    for _ in range(9):
        dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", store=dist.FileStore("second", 2), rank=rank, world_size=2)
    print("READY", flush=True)
    if rank == 1:
        threading.Event().wait()
    dist.all_reduce(torch.ones(3))


if __name__ == "__main__":
    mp.spawn(run, nprocs=2)

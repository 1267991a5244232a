"""Under mp.spawn, rank 1 of 3 never gets as far as init_process_group."""

import queue
import sys

import torch.distributed as dist
import torch.multiprocessing as mp


def load_index():
    print("FAULT-ARMED", flush=True)
    queue.Queue().get()


def work(rank, meeting):
    if rank == 1:
        load_index()
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=3)


if __name__ == "__main__":
    mp.start_processes(work, (f"tcp://127.0.0.1:{sys.argv[1]}",), 3, start_method=sys.argv[2])

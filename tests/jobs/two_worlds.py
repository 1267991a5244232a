"""One driver spawns a world of three and a world of two. The larger one's rank 0 has a worker."""

import sys
import threading

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def work(rank, size, meeting):
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=size)
    if (rank, size) == (0, 3):
        batches = iter(torch.utils.data.DataLoader(range(1000), num_workers=1))
        next(batches)
    print("READY", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    sizes = {2: f"file://{sys.argv[1]}/small", 3: f"file://{sys.argv[1]}/large"}
    for size, meeting in sizes.items():
        mp.start_processes(work, (size, meeting), size, join=False, start_method="fork")
    threading.Event().wait()

"""Every step makes a group, captures and replays a graph of its operations, and destroys both."""

import os

import torch
import torch.distributed as dist
from common import RANK, WORLD_SIZE, new_tensor, run_kernel, start, steps, train_step


def join(work):
    # Before nccl2, a blocking wait queries its event, which a capture forbids.
    work.synchronize() if "TORCH_NCCL_BLOCKING_WAIT" in os.environ else work.wait()


def communicate(group, first, second):
    run_kernel(0.005)
    dist.all_reduce(first, group=group)
    with dist._coalescing_manager(group, async_ops=True) as coalesced:
        dist.all_reduce(first, group=group)
        dist.all_reduce(second, group=group)
    transfers = [
        dist.P2POp(dist.isend, first, (RANK + 1) % WORLD_SIZE, group),
        dist.P2POp(dist.irecv, second, (RANK - 1) % WORLD_SIZE, group),
    ]
    for work in coalesced.works:
        join(work)
    for work in dist.batch_isend_irecv(transfers):
        join(work)


start()
first, second = new_tensor(), new_tensor()
for _ in steps():
    group = dist.new_group()
    communicate(group, first, second)  # Connecting cannot be captured.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        communicate(group, first, second)
    for _ in range(3):
        graph.replay()
    train_step(first)
    graph.reset()  # NCCL keeps a communicator for as long as a graph uses it.
    dist.destroy_process_group(group)
dist.destroy_process_group()

"""Ranks capture different numbers of graphs, and gather different numbers of rows."""

import torch
import torch.distributed as dist
from common import DEVICE, RANK, WORLD_SIZE, new_tensor, start, steps, train_step

start()
gradients = new_tensor()
rows = [torch.zeros(4 + rank, device=DEVICE) for rank in range(WORLD_SIZE)]
train_step(gradients)
graphs = [torch.cuda.CUDAGraph() for _ in range(1 + RANK % 2)]
for graph in graphs:
    with torch.cuda.graph(graph):
        dist.all_reduce(gradients)
for _ in steps():
    graphs[-1].replay()
    dist.all_gather(rows, rows[RANK].clone())
    train_step(gradients)
for graph in graphs:
    graph.reset()
dist.destroy_process_group()

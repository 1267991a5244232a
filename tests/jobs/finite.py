"""Seeded training that makes its groups twice, compiles, forks workers, and ends."""

import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def summed(loss):
    dist.all_reduce(loss)
    return loss / dist.get_world_size()


def train(store, attempt):
    dist.init_process_group("gloo", store=dist.PrefixStore(str(attempt), store), **WORLD)
    torch.manual_seed(0)
    model = DistributedDataParallel(torch.nn.Linear(16, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    mean = torch.compile(summed, backend="aot_eager", fullgraph=True)
    for batch in DataLoader(torch.randn(800, 16), batch_size=8, num_workers=1):
        optimizer.zero_grad()
        loss = model(batch + WORLD["rank"]).square().mean()
        loss.backward()
        optimizer.step()
        last = mean(loss.detach()).item()
    if WORLD["rank"] == 0:
        print("LOSS", last.hex(), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    store, rank, world_size = next(dist.rendezvous("env://"))
    WORLD = {"rank": rank, "world_size": world_size}
    for attempt in range(int(sys.argv[1])):
        train(store, attempt)

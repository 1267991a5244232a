"""A healthy job that uses all that the rig models, and checks the data that it moves."""

import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
after, before = (rank + 1) % size, (rank - 1) % size
torch.cuda.set_device(rank)
dist.init_process_group("nccl", device_id=torch.device("cuda", rank))


def on_device(*values):
    return torch.tensor(values, dtype=torch.float32).cuda()


def pass_on(sent, received):
    batch = [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, received, before)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()


def collectives():
    x, every = on_device(rank), on_device(*range(size))
    dist.all_gather_single(every, x)
    dist.reduce_scatter_single(x, every)
    assert x.item() == rank * size
    dist.broadcast(x, 1)
    dist.all_reduce(x, async_op=True).wait()
    assert x.item() == size * size
    dist.reduce(x, 1)
    assert x.item() == size ** (3 if rank == 1 else 2)
    names = [None] * size
    dist.all_gather_object(names, "x" * rank)
    assert names[after] == "x" * after
    dist.barrier()


def transfers():
    x = on_device(rank)
    pass_on(on_device(rank), x)
    assert x.item() == before
    if rank < 2:
        (dist.recv if rank else dist.send)(x, 1 - rank)
        assert x.item() == size - 1


def groups():
    for group in dist.new_group([0, 1]), dist.split_group(split_ranks=[[0, 1]]):
        if rank < 2:
            x, parts = on_device(rank + 1), on_device(0, 0)
            dist.all_reduce(x, group=group)
            assert x.item() == 3
            dist.all_to_all_single(parts, on_device(rank, rank), group=group)
            assert parts.tolist() == [0, 1]
            dist.destroy_process_group(group)


def training():
    for wrap in torch.nn.parallel.DistributedDataParallel, fully_shard:
        model = wrap(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).cuda())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            model(torch.randn(4, 8, device="cuda")).sum().backward()
            optimizer.step()


def graphs():
    x, received, graph = on_device(1), on_device(0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.relu(x)
        dist.all_reduce(x)
        dist.all_reduce(x, async_op=True).wait()
        pass_on(x, received)
    assert x.item() == 1
    for _ in range(2):
        graph.replay()
    dist.all_reduce(x)
    assert (x.item(), received.item()) == (size**5, size**4)
    graph.reset()


for part in collectives, transfers, groups, training, graphs:
    part()
    print(f"{part.__name__} done", flush=True)
dist.destroy_process_group()

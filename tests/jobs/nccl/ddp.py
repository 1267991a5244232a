"""DistributedDataParallel with a DataLoader, whose worker blocks on one rank."""

import torch
import torch.distributed as dist
from common import DEVICE, next_batch, start
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

BATCH = 4


class Samples(Dataset):
    def __len__(self):
        return 1000 * BATCH

    def __getitem__(self, index):
        next_batch(index // BATCH)
        return torch.ones(16)


def train(model, loader):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in loader:
        optimizer.zero_grad()
        loss = model(batch.to(DEVICE)).sum()
        loss.backward()
        optimizer.step()
        loss.item()


if __name__ == "__main__":
    start()
    model = DistributedDataParallel(torch.nn.Linear(16, 16).to(DEVICE))
    train(model, DataLoader(Samples(), BATCH, num_workers=1, multiprocessing_context="fork"))
    dist.destroy_process_group()

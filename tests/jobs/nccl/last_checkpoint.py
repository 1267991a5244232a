"""One rank works on its CPU while the others are already in destroy_process_group."""

import torch.distributed as dist
from common import FAULT_STEP, new_tensor, save_checkpoint, start, strikes, train_step

start()
gradients = new_tensor()
for _ in range(FAULT_STEP):
    train_step(gradients)
if strikes():
    save_checkpoint()
dist.destroy_process_group()

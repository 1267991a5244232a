"""One rank works on its CPU while the others wait in a barrier."""

import torch.distributed as dist
from common import FAULT_STEP, new_tensor, save_checkpoint, start, steps, strikes, train_step

start()
gradients = new_tensor()
for step in steps():
    train_step(gradients)
    if strikes(step):
        save_checkpoint()
    if step == FAULT_STEP:
        dist.barrier()
dist.destroy_process_group()

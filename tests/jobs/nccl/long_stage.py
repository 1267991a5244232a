"""A forward-only pipeline, in which the culprit has one long kernel."""

import torch.distributed as dist
from common import LONG_SECONDS, RANK, WORLD_SIZE, new_tensor, run_kernel, start, steps, strikes


def transfer(operation, peer):
    if 0 <= peer < WORLD_SIZE:
        for work in dist.batch_isend_irecv([dist.P2POp(operation, activations, peer)]):
            work.wait()


start()
activations = new_tensor()
dist.barrier()
for step in steps():
    transfer(dist.irecv, RANK - 1)
    run_kernel(LONG_SECONDS if strikes(step) else 0.01)
    transfer(dist.isend, RANK + 1)
    dist.all_reduce(activations)
    activations[0].item()
dist.destroy_process_group()

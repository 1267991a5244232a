"""Behind an all_reduce that the culprit never enters, backward fills the others' launch queues."""

import torch.distributed as dist
from common import new_tensor, next_batch, start, steps

LAYERS = 3000  # A queue is thought to hold about 1,024 launches.


def forward(activations):
    for _ in range(LAYERS):
        activations = activations * 1.0001
    return activations.sum()


start()
weights, tokens = new_tensor().requires_grad_(), new_tensor()
for step in steps():
    loss = forward(weights)
    next_batch(step)
    dist.all_reduce(tokens)
    loss.backward()
    loss.item()
dist.destroy_process_group()

"""A kernel never ends on one rank, which still queues the next all_reduce like its peers."""

from common import new_tensor, start, steps, strikes, train_step

start()
gradients = new_tensor()
for step in steps():
    train_step(gradients, seconds=1e6 if strikes(step) else 0.05)

"""One rank's kernels take twice as long. Its host queues each all_reduce on time."""

from common import new_tensor, start, steps, strikes, train_step

start()
gradients, seconds = new_tensor(), 0.1
for step in steps():
    if strikes(step):
        seconds *= 2
    train_step(gradients, seconds)

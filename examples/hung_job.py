"""Four ranks in a 2x2 mesh. Rank 2's data runs dry at step 5, and the whole job hangs.

hangscope -- torchrun --nproc-per-node 4 examples/hung_job.py
"""

import queue

import torch
import torch.distributed as dist


def next_batch(batches: "queue.Queue[torch.Tensor]") -> torch.Tensor:
    if batches.empty():
        print(f"rank {dist.get_rank()} waits for a batch that will never come", flush=True)
    return batches.get()


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    tp = [dist.new_group(ranks, group_desc="tp") for ranks in ([0, 1], [2, 3])][rank // 2]
    dp = [dist.new_group(ranks, group_desc="dp") for ranks in ([0, 2], [1, 3])][rank % 2]

    batches: queue.Queue[torch.Tensor] = queue.Queue()
    for _ in range(5 if rank == 2 else 100):
        batches.put(torch.randn(8, 16))

    weight = torch.randn(16, 4)
    while True:
        batch = next_batch(batches)
        activations = batch @ weight
        dist.all_reduce(activations, group=tp)
        gradient = batch.T @ activations
        dist.all_reduce(gradient, group=dp)
        weight -= 0.001 * gradient


if __name__ == "__main__":
    main()

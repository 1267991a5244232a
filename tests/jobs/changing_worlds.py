"""Jobs whose processes and worlds do not match one to one: changing_worlds.py JOB.

Each ends with rank 1 of some world stuck in next_batch, and nothing before that is a hang.
"""

import os
import queue
import subprocess
import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def train(rank, size, store, steps=15):
    # A file, since a rank that finds no server on a port sleeps ever longer between its tries.
    meeting = f"file://{os.getcwd()}/store{store}"
    dist.init_process_group("gloo", meeting, rank=rank, world_size=size)
    for _ in range(steps):
        dist.all_reduce(torch.ones(4))
        time.sleep(0.1)


def compute():
    end = time.monotonic() + 9
    while time.monotonic() < end:
        sum(range(10_000))


def next_batch(rank):
    if rank == 1:
        print("FAULT-ARMED", flush=True)
        queue.Queue().get()
    dist.all_reduce(torch.ones(4))


def spawn(work, count, *arguments, join=True):
    return mp.start_processes(work, arguments, count, join=join, start_method="fork")


def sweep_beside_a_manager():
    def trial(rank, number):
        if (number, rank) == (1, 0):
            compute()
        train(rank, 2, number)
        if number == 1:
            next_batch(rank)
        time.sleep(2 * rank)

    with mp.Manager():
        for number in range(2):
            spawn(trial, 2, number)


def parent_joins_late():
    def work(rank):
        train(rank, 2, 0)
        next_batch(rank)

    with mp.Manager():
        mp.Process(target=work, args=(1,)).start()
        compute()
        work(0)


def evaluation_in_a_world_of_one():
    def work(rank):
        train(rank, 2, 0)
        dist.destroy_process_group()
        if rank == 1:
            train(0, 1, 1)
            compute()
            dist.destroy_process_group()
        train(rank, 2, 2)
        next_batch(rank)

    spawn(work, 2)


def server():
    def serve(rank):
        train(rank, 3, 1)
        print("SERVING", flush=True)
        queue.Queue().get()

    spawn(serve, 3)


def larger_world_under_a_rank():
    def work(rank):
        train(rank, 2, 0)
        if rank == 0:
            command = [sys.executable, __file__, "server"]
            child = subprocess.Popen(command, stdout=subprocess.PIPE)
            child.stdout.readline()
        dist.barrier()
        next_batch(rank)

    spawn(work, 2)


def one_trial_fails_beside_another():
    def trial(rank, number):
        train(rank, 2, number, steps=30 + 30 * number)
        if number == 0:
            os._exit(1)
        next_batch(rank)

    for context in [spawn(trial, 2, number, join=False) for number in range(2)]:
        context.processes[0].join()


def most_move_to_a_smaller_world():
    def work(rank):
        train(rank, 3, 0)
        dist.destroy_process_group()
        if rank == 2:
            queue.Queue().get()
        train(rank, 2, 1)
        next_batch(rank)

    spawn(work, 3)


mp.set_start_method("fork")
globals()[sys.argv[1]]()

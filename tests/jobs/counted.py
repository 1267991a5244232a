"""Ranks 0 and 1 wait for rank 2 in different calls. With SERVE, rank 0 plays NCCL's RAS service."""

import json
import os
import socket
import threading

import torch
import torch.distributed as dist
from common import CULPRIT, FAULT_STEP, RANK, next_batch, start


def member(rank, pid):
    status = {"async_error": 0, "finalize_called": False, "destroy_flag": False}
    counts = {"Broadcast": 3 * rank, "AllReduce": 7 if rank == CULPRIT else 8}
    return {"host": "127.0.0.1", "pid": pid, "status": status, "collective_counts": counts}


def serve(listener):
    ranks = [member(rank, pid) for rank, pid in enumerate(pids)]
    communicators = [
        {"hash": "0xabc", "ranks": ranks, "missing_ranks": []},
        {"hash": "0xf00", "ranks": [member(0, pids[0]), member(CULPRIT, 1)], "missing_ranks": []},
    ]
    while True:
        with listener.accept()[0] as client, client.makefile() as lines:
            while "STATUS" not in lines.readline():
                client.sendall(b"OK\n")
            client.sendall(json.dumps({"communicators": communicators}).encode())


start()
pids = [0] * 3
dist.all_gather_object(pids, os.getpid())
pair = dist.new_group([1, 2])
if RANK == 0 and "SERVE" in os.environ:
    port = int(os.environ["NCCL_RAS_ADDR"].rpartition(":")[2])
    listener = socket.create_server(("127.0.0.1", port))
    threading.Thread(target=serve, args=[listener], daemon=True).start()
next_batch(FAULT_STEP)
if RANK == 1:
    dist.barrier(pair)
dist.all_reduce(torch.ones(4))

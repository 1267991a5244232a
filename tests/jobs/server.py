"""A front that takes a request from each line of its input, and three workers.

IDLE_IN says where those wait: each on a `queue`; in a `broadcast` from rank 0, as SGLang's do; the
same with a `pipe` to rank 0; or polling a `ring` in shared memory, as vLLM's do. The request
`forward` hangs rank 1 before its all_reduce, and `reply` after it.
"""

import multiprocessing
import os
import sys
import threading
import time
from multiprocessing.shared_memory import SharedMemory

import torch
import torch.distributed as dist

IDLE_IN = os.environ["IDLE_IN"]
REQUESTS = ["plain", "forward", "reply"]
SIZE = 3


def load_adapter(rank, request, place):
    if (rank, REQUESTS[request]) == (1, place):
        print("FAULT-ARMED", flush=True)
        threading.Event().wait()


def acquire_read(ring, count):
    while ring.buf[0] == count:
        time.sleep(0.001)
    return ring.buf[1]


def next_request(rank, count, inbox, ring):
    if IDLE_IN == "ring":
        return acquire_read(ring, count)
    if IDLE_IN == "queue":
        return inbox.get()
    request = torch.tensor((inbox.recv if IDLE_IN == "pipe" else inbox.get)() if rank == 0 else 0)
    dist.broadcast(request, 0)
    return request.item()


def work(rank, inbox, ring, replies):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=SIZE)
    for count in range(255):
        request = next_request(rank, count, inbox, ring)
        load_adapter(rank, request, "forward")
        dist.all_reduce(torch.ones(8))
        load_adapter(rank, request, "reply")
        replies.put(rank)


def main():
    context = multiprocessing.get_context("fork")
    inboxes, replies = [context.Queue() for _ in range(SIZE)], context.Queue()
    ring = SharedMemory(create=True, size=2) if IDLE_IN == "ring" else None
    if IDLE_IN == "pipe":
        outbox, inboxes[0] = context.Pipe()
    for rank, inbox in enumerate(inboxes):
        context.Process(target=work, args=(rank, inbox, ring, replies), daemon=True).start()
    for line in sys.stdin:
        request = REQUESTS.index(line.strip())
        if ring:
            ring.buf[1] = request
            ring.buf[0] += 1
        if IDLE_IN == "pipe":
            outbox.send(request)
        for inbox in inboxes[: {"broadcast": 1, "queue": SIZE}.get(IDLE_IN, 0)]:
            inbox.put(request)
        for _ in inboxes:
            replies.get()
        print("SERVED", flush=True)


main()

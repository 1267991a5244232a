"""A trainer and a generator of two ranks each, whose leaders talk over a socket.

HOW=stuck: the generator's rank 1 hangs. HOW=long: a rollout lasts until the file `go` is there.
ASYNC has the trainer wait in an event loop.
"""

import ast
import asyncio
import itertools
import os
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Client, Listener
from pathlib import Path

HOW = os.environ["HOW"]
ADDRESS = Path("address")


def run_tool(step):
    if (HOW, dist.get_rank(), step) == ("stuck", 1, 4):
        print("FAULT-ARMED", flush=True)
        threading.Event().wait()


def sample(step):
    if (HOW, step) == ("long", 4):
        print("SAMPLING", flush=True)
        while not os.path.exists("go"):
            torch.rand(64, 64).sum()


def generator(leads):
    if leads:
        listener = Listener(("127.0.0.1", 0) if "ASYNC" in os.environ else "rollouts.sock")
        Path("draft").write_text(repr(listener.address))
        Path("draft").rename(ADDRESS)
        link = listener.accept()
    while True:
        step = torch.tensor(link.recv() if leads else 0)
        dist.broadcast(step, 0)
        run_tool(step.item())
        sample(step.item())
        dist.all_reduce(step)
        if leads:
            link.send(step.item())


async def await_reply(link):
    ready = asyncio.Event()
    asyncio.get_running_loop().add_reader(link.fileno(), ready.set)
    await ready.wait()


def ask_for_rollout(link, step):
    link.send(step)
    if "ASYNC" in os.environ:
        asyncio.run(await_reply(link))
    return link.recv()


def trainer(leads):
    while leads and not ADDRESS.exists():
        time.sleep(0.05)
    link = Client(ast.literal_eval(ADDRESS.read_text())) if leads else None
    for step in itertools.count():
        dist.broadcast(torch.tensor(ask_for_rollout(link, step) if leads else 0), 0)
        dist.all_reduce(torch.ones(8))
        print(f"step {step}", flush=True)
        time.sleep(0.1)


if "ROLE" in os.environ:
    import torch
    import torch.distributed as dist

    role = os.environ["ROLE"]
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo")
    print(f"{role} {rank} is pid {os.getpid()}", flush=True)
    globals()[role](rank == 0)
else:
    for role in ("trainer", "generator"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
        for rank in "01":
            place = {"ROLE": role, "RANK": rank, "WORLD_SIZE": "2"}
            last = subprocess.Popen([sys.executable, __file__], env=os.environ | meeting | place)
    last.wait()

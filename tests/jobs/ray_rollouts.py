"""A Ray driver with a trainer and a generator, each a world of two actors, that take turns.

HOW=stuck: the generator's rank 1 hangs. Each turn takes TURN seconds, and the job ends after STEPS.
"""

import os
import sys
import threading
import time

import ray

HOW = os.environ.get("HOW", "healthy")
TURN = float(os.environ.get("TURN", "0.1"))


class Member:
    def join(self, rank, store):
        import torch.distributed as dist

        self.rank = rank
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
        return os.getpid()

    def compute(self):
        import torch
        import torch.distributed as dist

        end = time.monotonic() + TURN
        while time.monotonic() < end:
            torch.rand(64, 64).sum()
        dist.all_reduce(torch.ones(8))


@ray.remote(num_cpus=0)
class Trainer(Member):
    def update(self, _rollouts, _peers):
        self.compute()


@ray.remote(num_cpus=0)
class Generator(Member):
    def run_tool(self, step):
        if (HOW, self.rank, step) == ("stuck", 1, 3):
            print("FAULT-ARMED", flush=True)
            threading.Event().wait()

    def generate(self, step):
        self.run_tool(step)
        self.compute()


def make_world(kind, name):
    actors = [kind.options(name=f"{name}-{rank}").remote() for rank in range(2)]
    store = f"{os.getcwd()}/{name}-{os.getpid()}"
    print(name, ray.get([one.join.remote(rank, store) for rank, one in enumerate(actors)]))
    return actors


if len(sys.argv) > 1:
    ray.init(sys.argv[1])
else:
    small = {"num_cpus": 1, "object_store_memory": 80 << 20, "include_dashboard": False}
    ray.init(**small, _node_ip_address="127.0.0.1")
trainers, generators = make_world(Trainer, "trainer"), make_world(Generator, "generator")
for step in range(int(os.environ.get("STEPS", "100000"))):
    rollouts = ray.get([one.generate.remote(step) for one in generators])
    ray.get([one.update.remote(rollouts, generators) for one in trainers])
    print(f"step {step}", flush=True)

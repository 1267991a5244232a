"""Ray Train with two workers, of which CULPRIT hangs."""

import os
import threading

import ray
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

CULPRIT = int(os.environ["CULPRIT"])


def next_batch(step):
    if (ray.train.get_context().get_world_rank(), step) == (CULPRIT, 5):
        print("FAULT-ARMED", flush=True)
        threading.Event().wait()


def train():
    import torch

    model = ray.train.torch.prepare_model(torch.nn.Linear(4, 4))
    for step in range(10):
        next_batch(step)
        if "REPORT" in os.environ:
            ray.train.report({"step": step})
        model(torch.ones(4)).sum().backward()


small = {"num_cpus": 3, "object_store_memory": 80 << 20, "include_dashboard": False}
ray.init(**small, _node_ip_address="127.0.0.1")
run = RunConfig(storage_path=os.path.abspath("results"))
TorchTrainer(train, scaling_config=ScalingConfig(num_workers=2), run_config=run).fit()

"""Under FSDP the culprit is stuck inside the backward pass. The recorder's ring has wrapped."""

import os
import threading

import torch
from common import start, steps, strikes
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def inspect_gradient(gradient):
    if strikes(step):
        threading.Event().wait()


def watch_output(module, inputs, output):
    output.register_hook(inspect_gradient)


os.environ["TORCH_FR_BUFFER_SIZE"] = "16"
start()
mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
layers = [fully_shard(torch.nn.Linear(16, 16), mesh=mesh) for _ in range(3)]
model = fully_shard(torch.nn.Sequential(*layers), mesh=mesh)
model[0].register_forward_hook(watch_output)
for step in steps():  # noqa: B007
    model(torch.randn(8, 16)).sum().backward()

"""As soon as a profiler runs, loads code from a folder whose name is not UTF-8."""

import importlib.util
import os
import time

import torch
import torch.distributed as dist

folder = os.fsdecode(b"caf\xe9")
os.mkdir(folder)
with open(f"{folder}/augment.py", "w") as file:
    file.write("def flip():\n    pass\n")

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
print("READY", flush=True)
while not torch.autograd.profiler._is_profiler_enabled:
    time.sleep(0.01)
time.sleep(0.1)
spec = importlib.util.spec_from_file_location("augment", f"{folder}/augment.py")
spec.loader.exec_module(augment := importlib.util.module_from_spec(spec))
while not os.path.exists("leave"):
    augment.flip()
    time.sleep(0.01)

"""The culprit is slow to import, and then to compile. Nothing is wrong."""

import importlib
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from common import CULPRIT, RANK, start


def slow_compiler(graph, inputs):
    time.sleep(7 if RANK == CULPRIT else 0)
    return graph


if RANK == CULPRIT:
    Path("on_a_file_server.py").write_text("import time; time.sleep(7)")
    sys.path.insert(0, ".")
    importlib.import_module("on_a_file_server")
start()
dist.all_reduce(torch.ones(4))
dist.all_reduce(torch.compile(lambda values: values + 1, backend=slow_compiler)(torch.ones(4)))
dist.destroy_process_group()

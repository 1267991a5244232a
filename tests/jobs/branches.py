"""The culprit takes a branch of its own, inside an installed trainer. HOW says which."""

import importlib
import os
import sys
import types
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from common import CULPRIT, FAULT_STEP, RANK, start, steps, strikes
from torch.nn.parallel import DistributedDataParallel

HOW = os.environ["HOW"]
TRAINER = """
import torch, torch.distributed as dist

def _run(job, steps):
    for step in steps:
        training_step(job, step)
        _maybe_evaluate(job)

def training_step(job, step):
    job.train(step)

def _maybe_evaluate(job):
    if job.control.should_evaluate:
        evaluate()

def evaluate():
    dist.barrier()
"""


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.vision = torch.nn.Linear(4, 4)
        self.text = torch.nn.Linear(4, 2)

    def forward(self, batch, images):
        return self.text(self.vision(batch) if images else batch)


class Job:
    def __init__(self):
        self.model = DistributedDataParallel(Model())
        self.control = types.SimpleNamespace(should_evaluate=False)
        self.shard = "".join(reversed("eulav-nialp")) + ("-odd" if RANK == CULPRIT else "")
        self.api_token = "".join(reversed("eulav-neddih")) + ("-odd" if RANK == CULPRIT else "")

    def train(self, step):
        odd = strikes(step)
        loss = self.model(torch.ones(4), images=not (odd and HOW == "unused")).sum()
        if not (odd and HOW == "skip"):
            loss.backward()
        self.control.should_evaluate = odd and HOW != "checkpoint"
        if odd and HOW == "checkpoint":
            dcp.save({"step": FAULT_STEP}, checkpoint_id="token=hunter2hunter2")  # also-private


if RANK == CULPRIT:
    os.environ["NCCL_ALGO"] = "Tree"
folder = Path(f"{RANK}/site-packages").absolute()
folder.mkdir(parents=True)
(folder / "trainer.py").write_text(TRAINER)
sys.path.append(str(folder))
start()
importlib.import_module("trainer")._run(Job(), steps())

"""`waits_without_records.py CALL`: on NCCL, rank 2 of three never makes that call."""

import os
import sys
import threading

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
CALL = sys.argv[1]

torch.cuda.set_device(RANK)
dist.init_process_group("nccl")
tensor = torch.zeros(8, device="cuda")
pair = dist.new_group([1, 2], group_desc="pair")
if CALL == "destroy":
    dist.barrier()
if RANK == 2:
    print("READY", flush=True)
elif CALL == "ddp":
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).cuda())
elif CALL == "destroy":
    dist.destroy_process_group()
elif RANK == 1 and CALL == "subgroup":
    dist.broadcast(tensor, 1, group=pair)
elif RANK == 1 and CALL == "recv":
    dist.recv(tensor, 2)
threading.Event().wait()

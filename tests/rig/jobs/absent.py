"""`absent.py timeout|abort|wait`: rank 1 stays away from the second all_reduce."""

import datetime
import os
import signal
import sys

import torch
import torch.distributed as dist

rank, ending = int(os.environ["RANK"]), sys.argv[1]
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
x = torch.ones(4, device="cuda")
dist.all_reduce(x)
torch.cuda.synchronize()
if rank == 1:
    signal.pause()
if ending == "timeout":
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=1))
dist.all_reduce(x)
print("LAUNCHED", flush=True)
if ending == "abort":
    dist.distributed_c10d._abort_process_group()
torch.cuda.synchronize()
print("WOKE", flush=True)
signal.pause()

"""`harms.py HARM`: one rank does to itself what a careless observer could do to it."""

import sys
import threading

import torch
import torch.distributed as dist

x = torch.ones(4, device="cuda")


def query_during_capture(mode):
    event = torch.cuda.Event()
    event.record()
    with torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode=mode):
        observer = threading.Thread(target=event.query)
        observer.start()
        observer.join()
        torch.relu(x)


def dump():
    dist.init_process_group("nccl")
    for _ in range(300):  # What a freed event's memory holds is chance, so it takes many.
        dist.all_reduce(x)
    torch.cuda.synchronize()
    print("DUMPING", flush=True)
    torch._C._distributed_c10d._dump_nccl_trace()
    dist.destroy_process_group()


globals()[sys.argv[1]](*sys.argv[2:])
print("UNHARMED")

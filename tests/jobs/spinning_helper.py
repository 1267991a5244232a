"""The culprit is stuck while a native thread of its own spins, as NCCL's and MPI's do."""

import ctypes

import torch
import torch.distributed as dist
from common import CULPRIT, RANK, next_batch, start, steps

start()
if RANK == CULPRIT:
    libc = ctypes.CDLL(None)
    lock, thread = ctypes.c_int(), ctypes.c_ulong()
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    libc.pthread_create(ctypes.byref(thread), None, libc.pthread_spin_lock, ctypes.byref(lock))
for step in steps():
    next_batch(step)
    dist.all_reduce(torch.ones(4))

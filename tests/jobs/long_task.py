"""The culprit does the task that the argument names, until there is a file named `enough`."""

import ctypes
import os
import socket
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from common import FAULT_STEP, next_batch, start, steps, strikes

TASK = sys.argv[1]


def connect(request):
    connection = socket.create_connection(("127.0.0.1", int(os.environ["SERVER_PORT"])))
    connection.sendall(request)
    return connection


def going():
    return not Path("enough").exists()


def download():
    connection = connect(b"G")
    while going():
        connection.recv(4 << 20, socket.MSG_WAITALL)


def upload():
    connection = connect(b"P")
    while going():
        connection.sendall(bytes(4 << 20))


def native_thread():
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    text = ctypes.create_string_buffer(b"x" * (32 << 20))
    while going():
        libc.pthread_create(ctypes.byref(thread), None, libc.strfry, text)
        libc.pthread_join(thread, None)


def polling():
    while going():
        time.sleep(0.5)


def stuck_beside_an_uploader():
    threading.Thread(target=upload, daemon=True).start()
    next_batch(FAULT_STEP)


def large_broadcast():
    """It is the same on every rank, and takes 15 s at 2 MB a second."""


start()
for step in steps():
    if strikes(step):
        globals()[TASK]()
    dist.all_reduce(torch.ones(4))
    if step == FAULT_STEP:
        break
dist.broadcast(torch.zeros(7_500_000 if TASK == "large_broadcast" else 1), src=0)
dist.destroy_process_group()

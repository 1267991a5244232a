"""The culprit, or some other rank, waits for something else than a collective. HOW says what."""

import contextlib
import fcntl
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch.distributed as dist
from common import CULPRIT, FAULT_STEP, RANK, WORLD_SIZE, start, steps, strikes
from filelock import FileLock, SoftFileLock
from torch.utils.file_baton import FileBaton

NEXT = (CULPRIT + 1) % WORLD_SIZE
table_lock = threading.Lock()


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.02)


def compute():
    while True:
        sum(range(1000))


class Flock:
    def __init__(self, path):
        self.file = open(path, "w")

    def __enter__(self):
        fcntl.flock(self.file, fcntl.LOCK_EX)

    def __exit__(self, *_):
        self.file.close()


class PolledFlock(Flock):
    def __enter__(self):
        while True:
            try:
                return fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)


class FolderLock(contextlib.nullcontext):
    def __enter__(self):
        while os.path.exists(self.enter_result):
            time.sleep(0.05)
        os.mkdir(self.enter_result)


def packaged_lock(path):
    """From a file that we do not know, as when a library has moved its code or is vendored."""
    source = """
class Lock(contextlib.nullcontext):
    def __enter__(self): self.acquire(self.enter_result)
    def acquire(self, lock_filename): self.poll(Flock(lock_filename))
    def poll(self, held):
        self.held = held
        while not taken(held.file): time.sleep(0.05)
def taken(file):
    with contextlib.suppress(BlockingIOError):
        return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
"""
    exec(compile(source, "/src/vendored/newlock/core/api.py", "exec"), names := dict(globals()))
    return names["Lock"](path)


LOCKS = {
    "flock": Flock,
    "polled": PolledFlock,
    "soft": SoftFileLock,
    "folder": FolderLock,
    "packaged": packaged_lock,
}


def hold(lock, meanwhile):
    with lock:
        Path("taken").touch()
        meanwhile()


def share_lock(meanwhile):
    lock = LOCKS.get(os.environ.get("LOCK"), FileLock)("cache.lock")
    if RANK == CULPRIT:
        return hold(lock, meanwhile)
    await_file("taken")
    with lock:
        pass


def lock_across_barrier():
    share_lock(dist.barrier)


def lock_across_usual_call():
    share_lock(lambda: dist.all_reduce(torch.ones(4)))


def working_holder():
    share_lock(compute)


def stuck_holder():
    share_lock(queue.Queue().get)


def lock_of_a_thread():
    """The next rank's main thread is in its all_reduce, while its uploader has the lock."""
    if RANK == NEXT:
        threading.Thread(target=hold, args=[FileLock("cache.lock"), compute], daemon=True).start()
    if RANK == CULPRIT:
        await_file("taken")
        FileLock("cache.lock").acquire()


def lock_kept_all_along():
    if RANK != NEXT:
        FileLock("leader.lock").acquire()


def lock_on_a_timer():
    lock = Flock("cache.lock")
    if RANK != CULPRIT:
        await_file("taken")
    lock.__enter__()
    Path("taken").touch()
    if RANK == CULPRIT:
        threading.Timer(600, lock.file.close).start()
    dist.barrier()


def lock_of_unknown_kind():
    os.environ["LOCK"] = "folder"
    lock_across_barrier()


def group_of_members_only():
    if RANK == CULPRIT:
        dist.new_group([CULPRIT])
    dist.new_group()


def stale_lock():
    Path("build.lock").touch()
    FileBaton("build.lock").wait()


def skipped_key():
    if RANK == NEXT:
        store.get(f"rewards/step-{FAULT_STEP}")


def silent_server():
    if RANK == NEXT:
        server = socket.create_server(("127.0.0.1", 0))
        store.set("port", str(server.getsockname()[1]))
        kept.append(server.accept())
    if RANK == CULPRIT:
        client = socket.create_connection(("127.0.0.1", int(store.get("port"))))
        client.recv(1)


def full_pipe():
    if RANK == CULPRIT:
        Path("encoder.py").write_text("while True:\n    print('frame')\n")
        subprocess.Popen([sys.executable, "encoder.py"], stdout=subprocess.PIPE).wait()


def look_up():
    with table_lock:
        pass


def forked_lock():
    if RANK == CULPRIT:
        worker = multiprocessing.get_context("fork").Process(target=look_up, daemon=True)
        table_lock.acquire()
        worker.start()
        table_lock.release()
        worker.join()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def dead_worker():
    if RANK == CULPRIT:
        multiprocessing.get_context("fork").Pool(1).apply(die)


def fetch():
    queue.Queue().get()


def bystander():
    threading.Event().wait()


def stuck_future():
    if RANK == CULPRIT:
        threading.Thread(target=bystander, daemon=True).start()
        ThreadPoolExecutor(thread_name_prefix="fetcher").submit(fetch).result()


def long_sleep():
    if RANK == CULPRIT:
        time.sleep(900)


def poll():
    while RANK == CULPRIT:
        time.sleep(float(os.environ["PERIOD"]))


def lingering_thread():
    if RANK == CULPRIT:
        threading.Thread(target=fetch, name="uploader").start()
    dist.destroy_process_group()
    sys.exit()


def group_order():
    layout = [("rewards", [CULPRIT, NEXT]), ("weights", [NEXT, (NEXT + 1) % WORLD_SIZE])]
    for name, ranks in reversed(layout) if RANK == CULPRIT else layout:
        dist.new_group(ranks, group_desc=name)


start()
store = dist.distributed_c10d._get_default_store()
kept = [FileLock("leader.lock")]
if RANK == NEXT:
    kept[0].acquire()
for step in steps():
    strikes(step)
    if step == FAULT_STEP:
        globals()[os.environ["HOW"]]()
    elif RANK == CULPRIT:
        store.set(f"rewards/step-{step}", "ready")
    dist.all_reduce(torch.ones(4))

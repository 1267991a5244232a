"""Three ranks under mp.spawn or, given a rank, under torchrun. Rank 1 dies in the way of HOW."""

import itertools
import logging
import os
import queue
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

HOW = os.environ["HOW"]
kept = []


def read_label(record):
    try:
        return record["label"]
    except KeyError as error:
        raise ValueError("a bad record\nfrom https://me:hunter2secret@store/x") from error


def keep_predictions():
    kept.append(torch.ones(4 << 20))
    if len(kept) == 70:
        os.kill(os.getpid(), signal.SIGKILL)


class Runner:
    quit = sys.exit


def stop_early():
    Runner().quit(0)


def save(rank, step):
    import torch.distributed.checkpoint as dcp

    class Writer(dcp.FileSystemWriter):
        def write_data(self, *arguments):
            if (rank, step) == (1, 5):
                raise OSError(28, "No space left on device")
            return super().write_data(*arguments)

    dcp.save({f"part{rank}": torch.ones(4)}, storage_writer=Writer(f"step-{step}"))


def strike():
    if HOW == "raise":
        read_label({})
    if HOW == "caught":
        try:
            read_label({})
        except ValueError:
            logging.exception("giving up")
            sys.exit(2)
    if HOW == "thread":
        batches = queue.Queue()
        threading.Thread(target=lambda: batches.put(read_label({})), name="feeder").start()
        batches.get()
    if HOW == "retried":
        try:
            try:
                read_label({})
            except ValueError:
                sys.exit(1)
        except SystemExit:
            pass
    if HOW == "preempted":
        try:
            read_label({})
        except ValueError:
            print("BACKING-OFF", flush=True)
            threading.Event().wait()
    if HOW == "grow":
        keep_predictions()
    if HOW == "leave":
        stop_early()


def train(rank, meeting):
    dist.init_process_group("gloo", meeting, rank=rank, world_size=3)
    if HOW == "preempted":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        for step in range(8) if HOW == "retried" else itertools.count():
            if HOW == "checkpoint":
                save(rank, step)
            if rank == 1 and step >= 5:
                strike()
            dist.all_reduce(torch.ones(4))
            time.sleep(0.15 if HOW == "grow" else 0.01)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__" and "RANK" in os.environ:
    train(int(os.environ["RANK"]), "env://")
elif __name__ == "__main__":
    meeting = f"file://{os.getcwd()}/store-{os.getpid()}"
    mp.start_processes(train, [meeting], 3, start_method=os.environ.get("METHOD", "spawn"))

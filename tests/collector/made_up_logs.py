"""Pieces of console logs, in the forms that each program prints."""

LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:561] Connection closed by peer [10.0.0.7]:4312"
GLOO_TIMEOUT = "RuntimeError: [gloo/unbound_buffer.cc:78] Timed out waiting 9000ms for recv"
PROGRESS = "".join(f"step {step} loss 0.{step} error_rate 0.1\n" for step in range(1, 9))


def traceback(error, function="step", top="<module>"):
    return (
        "Traceback (most recent call last):\n"
        f'  File "/app/train.py", line 40, in {top}\n    main()\n'
        f'  File "/app/train.py", line 12, in {function}\n    work()\n{error}\n'
    )


def labelled(label, text):
    return "".join(f"{label}{line}" for line in text.splitlines(keepends=True))


def dies(rank, error, function="step"):
    return labelled(f"[rank{rank}]: ", traceback(error, function))


def torchrun(codes, first=0, host="node-a"):
    """`codes` by local rank; the first is the one that it takes for the root cause."""
    head = "0104 09:15:02.120000 77 site-packages/torch/distributed/elastic/api.py:900]"
    (local, code), *_ = codes.items()
    lines = [
        f"W{head} Sending process {100 + one} closing signal SIGTERM"
        for one in codes
        if codes[one] == -15
    ]
    lines.append(
        f"E{head} failed (exitcode: {code}) local_rank: {local} (pid: {100 + local}) of python"
    )
    lines.append(traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "))
    for local, code in codes.items():
        lines += [f"  host      : {host}", f"  rank      : {first + local} (local_rank: {local})"]
        lines.append(f"  exitcode  : {code} (pid: {100 + local})")
    return "\n".join(lines) + "\n"


def timeout(rank, sequence, in_group=None, group="0(default_pg)", operation="ALLREDUCE"):
    own = rank if in_group is None else in_group
    head = f"[rank{rank}]:[E104 09:15:02.1 ProcessGroupNCCL.cpp:600]"
    return (
        f"{head} [Rank {own}] Watchdog caught collective operation timeout: "
        f"WorkNCCL(SeqNum={sequence}, OpType={operation}, NumelIn=8, NumelOut=8, "
        "Timeout(ms)=600000) ran for 600003 milliseconds\n"
        f"{head} [PG ID 0 PG GUID {group} Rank {own}]  failure detected by watchdog at work "
        f"sequence id: {sequence} PG status: last enqueued work: {sequence}, "
        f"last completed work: {sequence - 1}\n"
    )


def idle(rank, sequence):
    return (
        f"[rank{rank}]:[E104 09:15:03.1 ProcessGroupNCCL.cpp:1800] Received a dump signal due to a "
        f"collective timeout from  rank 1 and we will try. Last enqueued NCCL work: {sequence}, "
        f"last completed NCCL work: {sequence}.\n"
    )


def cuda(rank, error):
    return (
        f"[rank{rank}]:[E104 09:15:02.1 ProcessGroupNCCL.cpp:1895] [PG ID 1 PG GUID 3 Rank 0] "
        f"Process group watchdog thread terminated with exception: CUDA error: {error}\n"
    )


def spawned(process, error):
    parent = traceback("torch.multiprocessing.spawn.ProcessRaisedException: ")
    child = traceback(error, "collate", "_wrap")
    return f"{parent}\n-- Process {process} terminated with the following error:\n{child}"


def checkpoint(rank, named):
    own = traceback(
        f"a.CheckpointException: CheckpointException ranks:dict_keys([{named}])", "save"
    )
    inner = traceback("OSError: [Errno 28] No space left on device", "write", "all_reduce")
    return labelled(f"[rank{rank}]: ", own + inner.replace("last):", f"last): (RANK {named})"))


def port(task, host, event):
    return f"{task}: {host}:71:72 [0] transport/net_ib.cc:95 NCCL WARN NET/IB : {event}\n"


def chained(*errors):
    return "\nDuring handling of the above exception, another exception occurred:\n\n".join(
        map(traceback, errors)
    )


def grouped(error):
    group = traceback("ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)", "main")
    return (
        labelled("  | ", group).replace("| ", "+ Exception Group ", 1)
        + "  +-+---------------- 1 ----------------\n"
        + labelled("    | ", traceback(error, "train", "task"))
    )


def around_signal(before, after):
    """Rank 1 has exited with a status, so torchrun signals rank 0."""
    signal, rest = torchrun({1: 1, 0: -15}).replace("-15 (pid", "1 (pid").split("\n", 1)
    return f"{before}{signal}\n{after}{rest}"

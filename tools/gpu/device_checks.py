"""Checks of what is read from a device: CUPTI, NVML, the plugin. Each returns what it saw."""

import contextlib
import json
import re
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from session import Job, Machine
from support.processes import Value, expect

# NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
_EACH_RANK = """n=$1; shift
for r in $(seq 0 $((n - 1))); do RANK=$r WORLD_SIZE=$n NCCL_HOSTID=host$r "$@" & done; wait"""


class SkippedError(Exception):
    pass


def torch_job(machine: Machine, mode: str) -> list[str]:
    return [machine.python, str(Path(__file__).with_name("job.py")), mode]


@contextlib.contextmanager
def run(
    machine: Machine, command: Sequence[str], ranks: int = 1, flags: Sequence[str] | None = ()
) -> Iterator[Job]:
    """Gives the job once every rank is ready. With `flags` None it runs without hangscope."""
    command = ["/bin/sh", "-c", _EACH_RANK, "sh", str(ranks), *command]
    flags = None if flags is None else ["--no-watchdog", *flags]
    with machine.start(command, flags, ready=ranks) as job:
        yield job
        status = job.process.popen.poll()
        expect(status is None, f"the job ended with status {status}")
        expect(not job.warnings, "hangscope printed a warning")


def until(check: Callable[[], Value], seconds: float = 10) -> Value:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError):
            return check()
        time.sleep(0.2)
    return check()


def kernel_times(job: Job) -> dict[str, float]:
    summary, slices = job.profile("--gpu")
    times = defaultdict(list)
    for event in slices:
        if event["cat"] == "kernel":
            times[event["name"]].append(event["dur"])
    expect(times, summary["notes"])
    return {name: statistics.mean(durations) for name, durations in times.items()}


def hung_finding(job: Job) -> Any:
    diagnosis = job.ask("diagnose")
    expect(diagnosis["state"] in ("hung", "failed"), diagnosis)
    return diagnosis["findings"][0]


def stacks(job: Job) -> str:
    (group,) = job.ask("request", "stacks")["groups"]
    functions = [frame["function"] for frame in group["frames"]]
    expect(group["ranks"] == [0] and "wait_for_device" in functions, group)
    return "in wait_for_device"


def torch_recorder(job: Job) -> str:
    (group,) = job.ask("request", "nccl-trace")["groups"]
    expect(group["backend"].startswith("nccl") and group["members"] == [0], group)
    seen = [(row["operation"], row["finished"]) for row in group["collectives"]]
    finished: list[list[int]] = [[0], [0], [0], []]
    expect(seen == [("all_reduce", ranks) for ranks in finished], seen)
    return f"{len(seen)} records of {group['backend']}"


def samples(job: Job) -> str:
    summary, slices = job.profile()
    expect(any(event["name"] == "wait_for_device" for event in slices), summary)
    return f"{summary['samples']} samples"


def gpus(job: Job) -> str:
    (host,) = job.ask("status")["devices"]
    expect(host["gpus"], "NVML shows no GPU")
    owners = [f"{gpu['name']}: ranks {gpu['ranks']}" for gpu in host["gpus"]]
    return "; ".join(owners + host["problems"])


def while_queued(machine: Machine, looks: Sequence[Callable[[Job], str]]) -> str:
    with run(machine, torch_job(machine, "queued")) as job:
        # PyTorch's watchdog thread notices finished collectives a moment late.
        return "; ".join(until(partial(look, job), 5) for look in looks)


def queued_collective(machine: Machine) -> str:
    return while_queued(machine, [stacks, torch_recorder, samples])


def device_health(machine: Machine) -> str:
    return while_queued(machine, [gpus])


def kernels(machine: Machine) -> str:
    with run(machine, torch_job(machine, "profiled")) as job:
        theirs = json.loads(re.findall("KERNELS (.*)", job.process.output)[0])
        after_theirs = job.profile("--gpu")[0]["notes"]
    with run(machine, torch_job(machine, "loop")) as job:
        kernel_times(job)
        ours = kernel_times(job)  # CUPTI must start a second time too,
        expect(any(e["cat"] == "kernel" for e in job.profile("--torch")[1]), "and for torch")
    expect(set(ours) == set(theirs), (ours, theirs))
    expect(all(abs(ours[k] - theirs[k]) < 1 + theirs[k] / 4 for k in ours), (ours, theirs))
    pairs = [f"{name[:30]} {ours[name]:.1f} us, torch {theirs[name]:.1f}" for name in ours]
    return "; ".join([*pairs, f"after torch.profiler: {after_theirs}"])


def cuda_graph(machine: Machine) -> str:
    with run(machine, torch_job(machine, "graph")) as job:
        first, second = kernel_times(job), kernel_times(job)
    expect(set(first) == set(second), (first, second))
    return f"{len(first)} kernels, twice"


def unfinished_kernel(machine: Machine) -> str:
    with run(machine, torch_job(machine, "loop")) as job:
        threading.Timer(2.5, (job.folder / "hang").touch).start()
        summary, slices = job.profile("--gpu", seconds=3)
    found = [e for e in slices if e["cat"] == "kernel" and e["args"].get("unfinished")]
    expect(len(found) == 1 and found[0]["dur"] > 5e5, (found, summary["notes"]))
    return f"{found[0]['name'][:40]} unfinished after {found[0]['dur'] / 1e6:.1f} s"


def overhead(machine: Machine) -> str:
    def rate(job: Job, meanwhile: Callable[[], object] = lambda: time.sleep(3.5)) -> float:
        began = time.time()
        meanwhile()
        rows = re.findall(r"RATE (\S+) (\S+)\n", job.process.output)
        rates = [float(rate) for at, rate in rows if 1.5 < float(at) - began < 3.5]
        expect(rates, "the job stood still")
        return statistics.median(rates)

    with run(machine, torch_job(machine, "loop"), flags=None) as job:
        alone = rate(job)
    with run(machine, torch_job(machine, "loop"), flags=["--nccl"]) as job:
        rates = {"idle": rate(job)}
        rates["recording"] = rate(job, lambda: job.profile("--gpu", seconds=3))
        rates["afterwards"] = rate(job)
    return ", ".join(f"{when} {alone / rate - 1:+.1%}" for when, rate in rates.items()) + " a step"


def two_torch_ranks(machine: Machine) -> str:
    with run(machine, torch_job(machine, "absent"), ranks=2, flags=["--nccl"]) as job:
        finding = until(partial(hung_finding, job))
        groups = job.ask("request", "nccl-trace")["groups"]
    expect((finding["culprits"], finding["where"]["function"]) == ([1], "absent"), finding)
    expect(len(groups) == 1, f"counted twice: {[group['name'] for group in groups]}")
    timed = [row for row in groups[0]["collectives"] if "bus_bytes_per_second" in row]
    expect(timed, "no device times from the plugin: has /dev/shm 4 GiB free?")
    return f"rank 1 named; {len(timed)} collectives timed by the plugin"


def plugin(machine: Machine) -> str:
    example = machine.programs / "all_reduce"
    if not example.exists():
        raise SkippedError("examples/all_reduce.cu was not built")
    # With two ranks, a mismatch is a tie.
    wanted = {"absent": ("absent", [1]), "kernel": ("stalled", [1]), "size": ("mismatch", [0, 1])}
    for fault, expected in wanted.items():
        with run(machine, [str(example), "id", fault], ranks=2, flags=["--nccl"]) as job:
            finding = until(partial(hung_finding, job))
        expect((finding["kind"], finding["culprits"] + finding["suspects"]) == expected, finding)
    return f"{', '.join(wanted)}: each found"


CHECKS = (queued_collective, two_torch_ranks, overhead)
# The rig has no NVML and no CUPTI, and runs no kernel that nvcc has compiled.
GPU_ONLY_CHECKS = (device_health, kernels, cuda_graph, unfinished_kernel, plugin)

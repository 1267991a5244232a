"""What hangscope costs a real job that nobody asks anything, with the watchdog and the page on."""

import re
import statistics
import sys
import time
from pathlib import Path

from measure import BIN, new_site
from support.processes import children
from support.sites import JOBS, torchrun

RANKS, WATCHED_SECONDS = 8, 90
LAUNCHER = ["hangscope", "--http=0", "--"]
ONE_RANK = """
import os, statistics, time, torch, torch.distributed as dist
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
imported = time.monotonic()
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
joining = time.monotonic() - imported
layer = torch.nn.TransformerEncoderLayer(64, 4, 256)
model = torch.nn.parallel.DistributedDataParallel(layer)
batch, memory, times = torch.randn(32, 8, 64), resident(), []
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
for step in range(600):
    began = time.monotonic()
    model(batch).square().mean().backward()
    times.append(time.monotonic() - began)
print(joining, memory, statistics.mean(times[100:]))
"""


def in_turns(code: str, pairs: int) -> list[tuple[list[float], list[float]]]:
    """The numbers that it prints, alone and under the launcher."""

    def numbers(*command: str) -> list[float]:
        env = {"BEGAN": time.monotonic(), "RANK": 0, "WORLD_SIZE": 1}
        output = site.run(*command, "-c", code, env=env, check=True).stdout
        return list(map(float, output.split()))

    with new_site() as site:
        return [(numbers(sys.executable), numbers(*LAUNCHER, sys.executable)) for _ in range(pairs)]


def one_rank() -> None:
    first_line = "import os, time; print(time.monotonic() - float(os.environ['BEGAN']))"
    start = statistics.median(ours[0] - alone[0] for alone, ours in in_turns(first_line, 21))
    runs = in_turns(ONE_RANK, 9)
    joining, memory = (statistics.median(b[i] - a[i] for a, b in runs) for i in (0, 1))
    extra = [100 * (ours[2] / alone[2] - 1) for alone, ours in runs]
    error = 1.25 * statistics.stdev(extra) / len(extra) ** 0.5
    print(f"  start-up: {1e3 * start:+.0f} ms to the first line, {1e3 * joining:+.0f} ms to join")
    print(
        f"  a step of {1e3 * runs[0][0][2]:.1f} ms: {statistics.median(extra):+.1f}% ± {error:.1f}%"
    )
    print(f"  memory within a rank: {memory / 1e6:+.1f} MB")


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid gives.


def probes_seconds(rank: int) -> float:
    """Its threads come and go, so this is the process's time less that of the job's own threads."""
    own = [
        int((thread / "schedstat").read_text().split()[0]) / 1e9
        for thread in Path(f"/proc/{rank}/task").iterdir()
        if not (thread / "comm").read_text().startswith("hangscope")
    ]
    return cpu_seconds(rank) - sum(own)


def one_node() -> None:
    with new_site() as site:
        job = site.launch(*torchrun(sys.executable, RANKS), JOBS / "healthy.py", watch=["--http=0"])
        job.wait_for_output("step 5")
        # Not `diagnose`, which would make the agent load symbols for native stacks.
        status = site.ask_until(lambda a: sum(r["joined"] for r in a["ranks"]) == RANKS, "status")
        ranks = [rank["pid"] for rank in status["ranks"]]
        family = [job.pid, *children(job.pid)]
        ours = [pid for pid in family if Path(f"/proc/{pid}/exe").resolve().parent == BIN]

        def used() -> tuple[float, float]:
            return sum(map(cpu_seconds, ours)), sum(map(probes_seconds, ranks))

        before = used()
        time.sleep(WATCHED_SECONDS)
        outside, inside = (
            100 * (b - a) / WATCHED_SECONDS / RANKS for a, b in zip(before, used(), strict=True)
        )
        usage = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in ours)
    megabytes = sum(map(int, re.findall(r"^Pss:\s*(\d+)", usage, re.M))) / 1024 / RANKS
    print(f"  a rank's share of a core: {outside:.3f}% in our processes, {inside:.3f}% within it")
    print(f"  a rank's share of our processes' memory: {megabytes:.1f} MB")


if __name__ == "__main__":
    print("One rank, alone and under the launcher in turns")
    one_rank()
    print(f"The first node of a job, with {RANKS} ranks, for {WATCHED_SECONDS} s", flush=True)
    one_node()

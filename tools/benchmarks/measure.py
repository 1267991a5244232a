"""Times whole commands."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# For the whole folder: its scripts import this file before `support`.
sys.path.insert(1, str(Path(__file__).resolve().parents[2] / "tests"))
from support import sites

BIN = sites.BIN
PROGRAMS = BIN.parent / "tools/benchmarks"


@contextlib.contextmanager
def new_site() -> Iterator[sites.Site]:
    """Commands that are started in any other way, to be timed, belong to it too."""
    with sites.temporary_site() as site:
        os.environ.update(site.env)
        yield site


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float = 0


def run(command: Sequence[str | Path]) -> Run:
    # A child's peak memory starts at its parent's, so a small program stands in between.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        result = subprocess.run(
            ["/usr/bin/time", "-q", "-f", "%M %U %S", "-o", usage.name, *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        seconds = time.perf_counter() - start
        kilobytes, user, system = map(float, usage.read().split())
        return Run(seconds, kilobytes / 1024, result.stdout, user + system)


def cpu_seconds(*pids: int) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(one[11]) + int(one[12]) for one in fields) / os.sysconf("SC_CLK_TCK")


def median_run(command: Sequence[str | Path], times: int) -> Run:
    runs = [run(command) for _ in range(times)]
    middle = statistics.median_low(one.seconds for one in runs)
    return next(one for one in runs if one.seconds == middle)

"""A broker with a simulated job that one rank holds up."""

import contextlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import BIN, PROGRAMS, Run, median_run, new_site, run

CULPRIT = 77


@dataclass(frozen=True)
class SimulatedJob:
    address: str
    broker_pid: int
    folder: Path

    def request(self, *arguments: str | Path, times: int = 5) -> Run:
        flags = ["--broker", self.address, "--timeout=300"]
        return median_run([BIN / "collector", "request", *arguments, *flags], times)

    def stacks(self) -> Run:
        result = self.request("stacks")
        if f"rank {CULPRIT} " not in result.output or "nanswered" in result.output:
            sys.exit(f"the stacks do not single the culprit out: {result.output}")
        return result

    def verdict(self) -> Run:
        """Its time leaves out the pauses between looks."""
        result = run([PROGRAMS / "timed-diagnosis", self.address])
        seconds, looks, verdict = result.output.split(" ", 2)
        if not verdict.startswith("HUNG") or f"Rank {CULPRIT} " not in verdict:
            sys.exit(f"the verdict is wrong: {result.output}")
        return Run(float(seconds), result.megabytes, f"{looks} looks")

    def broker_megabytes(self) -> float:
        status = Path(f"/proc/{self.broker_pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextlib.contextmanager
def simulated_job(ranks: int, *flags: str) -> Iterator[SimulatedJob]:
    with new_site() as site:
        broker = site.broker()
        job = [f"--broker={broker.address}", f"--ranks={ranks}", f"--culprit={CULPRIT}", *flags]
        site.start("simulate-cluster", *job).wait_for_output("ready")
        yield SimulatedJob(broker.address, broker.pid, site.folder)

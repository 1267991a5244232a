"""A broker with a simulated job, whose fault is on one rank."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from measure import BIN, PROGRAMS, Run, cpu_seconds, median_run, new_site, run
from support.processes import descendants
from support.sites import Site

CULPRIT = 77


@dataclass(frozen=True)
class SimulatedJob:
    site: Site
    address: str
    broker_pid: int
    simulator_pid: int
    fault: str
    culprits: list[int]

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
        seconds, looks, findings = json.loads(result.output)
        kind = "exited" if self.fault == "failed" else self.fault
        if findings != ([] if kind == "none" else [[kind, self.culprits]]):
            sys.exit(f"the verdict on {self.fault} is wrong: {result.output[:500]}")
        return replace(result, seconds=seconds, output=f"{looks} looks")

    def cpu_seconds(self) -> tuple[float, float]:
        """The broker's and the simulator's, so far."""
        return cpu_seconds(self.broker_pid), cpu_seconds(*descendants(self.simulator_pid))

    def broker_megabytes(self) -> float:
        status = Path(f"/proc/{self.broker_pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextlib.contextmanager
def simulated_job(
    ranks: int, *flags: str, fault: str = "absent", per_agent: int = 8
) -> Iterator[SimulatedJob]:
    job = [f"--ranks={ranks}", f"--ranks-per-agent={per_agent}", f"--fault={fault}", *flags]
    host = CULPRIT - CULPRIT % per_agent
    culprits = list(range(host, host + per_agent)) if fault == "silent" else [CULPRIT]
    with new_site() as site:
        broker = site.broker()
        place = [f"--broker={broker.address}", f"--culprit={CULPRIT}"]
        simulator = site.start("simulate-cluster", *place, *job).wait_for_output("ready")
        yield SimulatedJob(site, broker.address, broker.pid, simulator.pid, fault, culprits)

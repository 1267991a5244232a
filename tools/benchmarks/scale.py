"""Large simulated jobs, against a bare ZeroMQ round over as many connections.

Arguments choose among the parts: sizes, faults, million and watched.
"""

import sys
import time

from measure import PROGRAMS, cpu_seconds, run
from simulated_job import SimulatedJob, simulated_job

LARGE = 131_072
USUAL = ["--records=200", "--frames=20"]
FAULTS = "none busy mismatch cycle stalled stopped exited failed silent never_joined straggler"


def bare_round(agents: int) -> float:
    return float(run([PROGRAMS / "bare-round", str(agents)]).output)


def report_verdict(name: str, job: SimulatedJob, floor: float, times: int = 1) -> None:
    before = job.cpu_seconds()
    runs = sorted((job.verdict() for _ in range(times)), key=lambda one: one.seconds)
    broker, simulator = (
        (now - then) / times for now, then in zip(job.cpu_seconds(), before, strict=True)
    )
    one = runs[times // 2]
    print(
        f"  {name:13}{one.seconds:7.3f} s {one.seconds / floor:5.1f}x {one.megabytes:5.0f} MB, "
        f"{one.output}; CPU seconds: collector {one.cpu_seconds:.1f}, broker {broker:.1f}, "
        f"simulator {simulator:.1f}",
        flush=True,
    )


def against_the_floor(ranks: int, per_agent: int, times: int) -> None:
    floor = bare_round(ranks // per_agent)
    print(f"{ranks} ranks, {per_agent} to an agent (simulated): a bare round takes {floor:.3f} s")
    with simulated_job(ranks, *USUAL, per_agent=per_agent) as job:
        one = job.stacks()
        print(f"  stacks       {one.seconds:7.3f} s {one.seconds / floor:5.1f}x", end=" ")
        print(f"{one.megabytes:5.0f} MB")
        report_verdict("verdict", job, floor, times)
        print(f"  the broker has needed {job.broker_megabytes():.0f} MB")


def sizes() -> None:
    for ranks in (1024, 16_384, LARGE):
        against_the_floor(ranks, 8, times=3)


def million() -> None:
    against_the_floor(1 << 20, 64, times=1)


def faults() -> None:
    floor = bare_round(LARGE // 8)
    print(f"Each other fault, {LARGE} ranks (simulated): a bare round takes {floor:.3f} s")
    for fault in FAULTS.split():
        with simulated_job(LARGE, *USUAL, fault=fault) as job:
            report_verdict(fault, job, floor)
    with simulated_job(LARGE, *USUAL, "--run-ahead=30") as job:
        report_verdict("30 queued", job, floor)


def watched() -> None:
    """The job trains, with a pause every 10 s, until one of its hosts freezes."""
    lasts, measured = 150, 90
    strikes = time.monotonic() + lasts
    flags = [*USUAL, "--pauses", f"--strike-after={lasts}"]
    with simulated_job(LARGE, *flags, fault="silent") as job:
        watchdog = job.site.start("collector", "watch", "--broker", job.address, "--hang-after=5")
        time.sleep(strikes - measured - time.monotonic())
        before = [cpu_seconds(pid) for pid in (job.broker_pid, watchdog.pid)]
        time.sleep(measured)
        broker, own = (
            100 * (cpu_seconds(pid) - then) / measured
            for pid, then in zip((job.broker_pid, watchdog.pid), before, strict=True)
        )
        if watchdog.output:
            sys.exit(f"the watchdog spoke of a healthy job: {watchdog.output}")
        watchdog.wait_for_output("Nothing is heard from ranks 72-79")
        named = time.monotonic() - strikes
    print(
        f"A watched job of {LARGE} ranks (simulated), over {measured} s\n"
        f"  broker {broker:.1f}% and watchdog {own:.1f}% of a core\n"
        f"  a frozen host is named after {named:.0f} s, with --hang-after=5"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, faults, million, watched)}
    for name in sys.argv[1:] or parts:
        parts[name]()

"""Runs the checks of tools/gpu-check until its time is up, and prints a line for each."""

import argparse
import importlib.metadata
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from device_checks import CHECKS, GPU_ONLY_CHECKS, SkippedError
from session import Machine
from support.processes import expect
from trial import try_case
from truth import CASES, TORCHES, Case

# Of eight minutes, the rest is for compiling the example and for ending the last job.
SECONDS = 420
JOBS_BEFORE_DEVICE_CHECKS = 5


class OutOfTime(BaseException):
    pass


def time_is_up(*_: object) -> None:
    raise OutOfTime


def needs_gpu() -> str:
    raise SkippedError("needs a GPU")


def rig_with_same_backend() -> str:
    release = tuple(map(int, importlib.metadata.version("torch").split(".")[:2]))
    return TORCHES[release >= (2, 16)]


def check_job(machine: Machine, case: Case, folder: Path) -> str:
    flags = case.flags(rig_with_same_backend())
    outcome = try_case(machine, case, folder / f"{case.name}.hangscope", flags)
    expect(not outcome.harm + outcome.errors, outcome)
    return str(outcome)


def list_checks(machine: Machine, folder: Path, rehearse: bool) -> dict[str, Callable[[], str]]:
    checks: list[tuple[str, Callable[[], str]]]
    checks = [(name, partial(check_job, machine, case, folder)) for name, case in CASES.items()]
    checks[JOBS_BEFORE_DEVICE_CHECKS:JOBS_BEFORE_DEVICE_CHECKS] = [
        (one.__name__, needs_gpu if rehearse and one in GPU_ONLY_CHECKS else partial(one, machine))
        for one in (*CHECKS, *GPU_ONLY_CHECKS)
    ]
    return dict(checks)


def attempt(check: Callable[[], str]) -> tuple[str, str]:
    try:
        return "ok", check()
    except SkippedError as reason:
        return "skipped", str(reason)
    except (AssertionError, LookupError, TypeError, ValueError, subprocess.TimeoutExpired) as error:
        return "FAIL", f"{type(error).__name__}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check")
    parser.add_argument("programs", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("names", nargs="*")
    options = parser.parse_intermixed_args()
    machine = Machine(options.programs.resolve(), sys.executable)
    checks = list_checks(machine, options.folder, options.rehearse)
    if unknown := [name for name in options.names if name not in checks]:
        parser.error(f"no check is named {unknown[0]}; there are {', '.join(checks)}")
    options.folder.mkdir(parents=True, exist_ok=True)

    names = options.names or list(checks)
    results: Counter[str] = Counter()
    for ending in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(ending, time_is_up)
    signal.alarm(SECONDS)
    try:
        for name in names:
            result, seen = attempt(checks[name])
            results[result] += 1
            print(f"{result:16} {name:29} {seen}", flush=True)
    except OutOfTime:
        left = names[results.total() :]
        print(f"There was no time for these. Name them to run them: {' '.join(left)}")
        results["not run"] = len(left)
    where = "a rehearsal on stand-ins, which are no GPU" if options.rehearse else "on a GPU"
    print(f"{', '.join(f'{count} {result}' for result, count in results.items())}: {where}")
    print(f"The snapshots are in {options.folder}")
    return 1 if results["FAIL"] or set(results) == {"not run"} else 0


if __name__ == "__main__":
    sys.exit(main())

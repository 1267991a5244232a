"""The checks of tools/gpu-check: `check.py PROGRAMS_FOLDER BACKEND`."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Job:
    def __init__(self, programs: Path, backend: str, scratch: Path) -> None:
        self.programs = programs
        self.backend = backend
        self.scratch = scratch
        self.log = scratch / "log"
        self.env = os.environ | {
            "HANGSCOPE_KEY_FILE": str(scratch / "key"),
            "HANGSCOPE_RUNTIME_DIR": str(scratch / "jobs"),
            "HANGSCOPE_BROKER": "",
            "NCCL_SOCKET_IFNAME": "lo",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        command = [sys.executable, str(Path(__file__).with_name("job.py")), backend]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    str(programs / "hangscope"),
                    "--broker",
                    "127.0.0.1:0",
                    "--no-watchdog",
                    "--",
                    *command,
                ],
                env=self.env,
                stdout=log,
                stderr=log,
            )

    def request(self, *arguments: str) -> Any:
        command = [str(self.programs / "collector"), "request", *arguments, "--json"]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60)
        expect(result.returncode == 0, (result.stdout + result.stderr).strip())
        return json.loads(result.stdout)


def expect(condition: bool, otherwise: object) -> None:
    if not condition:
        raise AssertionError(otherwise)


def job_starts(job: Job) -> None:
    expect("READY" in job.log.read_text(), "the job is not ready")


def stacks(job: Job) -> None:
    (group,) = job.request("stacks")["groups"]
    functions = [frame["function"] for frame in group["frames"]]
    expect(group["ranks"] == [0] and "wait_for_device" in functions, group)


def nccl_trace(job: Job) -> None:
    (group,) = job.request("nccl-trace")["groups"]
    expect(group["backend"].startswith(job.backend), group["backend"])
    expect(group["members_known"] and group["members"] == [0], group["members"])
    seen = [
        (row["operation"], row["calls"][0]["input_sizes"], row["finished"])
        for row in group["collectives"]
    ]
    finished: list[list[int]] = [[0], [0], [0], []] if job.backend == "nccl" else [[0], [0], [0]]
    expect(seen == [("all_reduce", [[1024]], ranks) for ranks in finished], seen)


def profile(job: Job) -> None:
    path = job.scratch / "trace.json.gz"
    job.request("profile", "--duration", "1", "-o", str(path))
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    names = {event["name"] for event in events if event["ph"] == "X"}
    expect("wait_for_device" in names, names)


def job_is_unharmed(job: Job) -> None:
    expect(job.process.poll() is None, f"it ended with status {job.process.returncode}")
    expect("hangscope:" not in job.log.read_text(), "hangscope printed a warning")


def passes(check: Callable[[Job], None], job: Job, patience: float) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            check(job)
        except (AssertionError, ValueError, subprocess.TimeoutExpired) as problem:
            if time.monotonic() < deadline and job.process.poll() is None:
                time.sleep(0.2)
                continue
            print(f"FAIL  {check.__name__}: {problem}")
            return False
        print(f"ok    {check.__name__}")
        return True


def main(programs: str, backend: str) -> int:
    # PyTorch's watchdog thread notices finished collectives a moment late.
    patience = {job_starts: 120, stacks: 5, nccl_trace: 5, profile: 0, job_is_unharmed: 0}
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(Path(programs).resolve(), backend, Path(scratch))
        try:
            results = [passes(check, job, seconds) for check, seconds in patience.items()]
        finally:
            job.process.kill()
            job.process.wait()
        if not all(results):
            print(f"The job's output:\n{job.log.read_text()}")
    where = "on a GPU" if backend == "nccl" else "in a rehearsal on the CPU, without a GPU"
    print(f"{sum(results)} of {len(results)} checks passed {where}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

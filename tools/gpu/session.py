"""Starts jobs, each apart from the user's own, and asks them."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


def expect(condition: object, otherwise: object) -> None:
    if not condition:
        raise AssertionError(otherwise)


@dataclass(frozen=True)
class Job:
    programs: Path
    folder: Path
    env: dict[str, str]
    process: subprocess.Popen[bytes]

    @property
    def output(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    @property
    def warnings(self) -> list[str]:
        return re.findall("hangscope: .*", self.output)

    def wait_for_output(self, text: str, seconds: float, count: int = 1) -> bool:
        """False if the time passes, or the job ends, without it."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            if self.output.count(text) >= count:
                break
            time.sleep(0.1)
        return self.output.count(text) >= count

    def until(self, check: Callable[[], Result], seconds: float = 10) -> Result:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return check()
            except AssertionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def ask(self, *arguments: str) -> Any:
        command = [str(self.programs / "collector"), *arguments, "--json"]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60)
        expect(result.returncode in (0, 1, 3), (result.stdout + result.stderr).strip())
        return json.loads(result.stdout)

    def profile(self, *flags: str, seconds: float = 1) -> tuple[Any, list[Any]]:
        """The summary and the slices."""
        path = self.folder / "trace.json"
        summary = self.ask("request", "profile", f"--duration={seconds}", "-o", str(path), *flags)
        events = json.loads(path.read_text())["traceEvents"]
        return summary, [event for event in events if event["ph"] == "X"]

    def end(self) -> None:
        # torchrun's ranks are in sessions of their own, so it must have time to end them.
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, ending)
                self.process.wait(35)


@dataclass(frozen=True)
class Machine:
    programs: Path
    python: str

    @contextlib.contextmanager
    def start(
        self,
        command: Sequence[str],
        flags: Sequence[str] | None,
        settings: Mapping[str, str] = {},
        ready: int = 1,
    ) -> Iterator[Job]:
        """Gives the job once it has printed READY that often. `flags` None omits hangscope."""
        launcher = [str(self.programs / "hangscope"), "--broker=127.0.0.1:0", "--http=off"]
        prefix = [] if flags is None else [*launcher, *flags, "--"]
        torchs_nccl = [f"{folder}/nvidia/nccl/lib" for folder in sys.path if folder]
        with tempfile.TemporaryDirectory() as name:
            env = os.environ | {
                "HANGSCOPE_KEY_FILE": f"{name}/key",
                "HANGSCOPE_RUNTIME_DIR": f"{name}/jobs",
                "HANGSCOPE_BROKER": "",
                "TORCH_FR_DUMP_TEMP_FILE": f"{name}/dump_",
                "NCCL_SOCKET_IFNAME": "lo",
                "NCCL_IB_DISABLE": "1",
                "LD_LIBRARY_PATH": ":".join([*torchs_nccl, os.environ.get("LD_LIBRARY_PATH", "")]),
                **settings,
            }
            with Path(name, "log").open("w") as log:
                process = subprocess.Popen(
                    [*prefix, *command],
                    cwd=name,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            job = Job(self.programs, Path(name), env, process)
            try:
                expect(job.wait_for_output("READY", 240, ready), "no start")
                yield job
            except AssertionError as error:
                raise AssertionError(f"{error}\nThe job's output:\n{job.output[-3000:]}") from None
            finally:
                job.end()

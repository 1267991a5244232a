"""Runs jobs apart from the user's own, with their own key and list of jobs, and asks them."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from support.processes import Process, expect, wait_for

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
JOBS = ROOT / "tests/jobs"

Settings = Mapping[str, object]


def torchrun(python: str, ranks: int = 4) -> list[str]:
    """The command up to its script, for one host."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [python, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *meeting]


class Site:
    """One user's hosts: what they start, and the collector that they ask with.

    A program is a name in `programs`, or an absolute path. Options are those of `subprocess`.
    """

    def __init__(self, folder: Path, programs: Path = BIN, **options: Any) -> None:
        self.folder = folder
        self.programs = programs
        self.options = options
        self.key = folder / ".config/hangscope/key"
        self.env = self._inherited() | {
            "HANGSCOPE_RUNTIME_DIR": str(folder / "jobs"),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        self.processes: list[Process] = []

    def _inherited(self) -> dict[str, str]:
        return os.environ | {"HANGSCOPE_KEY_FILE": str(self.key), "HANGSCOPE_BROKER": ""}

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()

    def _options(self, env: Settings | None = None, **options: Any) -> dict[str, Any]:
        env = self.env | {name: str(value) for name, value in (env or {}).items()}
        return {"env": env, "cwd": self.folder} | self.options | options

    def start(self, program: str | Path, *arguments: object, **options: Any) -> Process:
        log = self.folder / f"{len(self.processes)}.log"
        command = [str(word) for word in (self.programs / program, *arguments)]
        self.processes.append(Process(command, log, **self._options(**options)))
        return self.processes[-1]

    def run(
        self, program: str | Path, *arguments: object, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        options = {"capture_output": True, "text": True, "timeout": 120} | options
        command = [str(word) for word in (self.programs / program, *arguments)]
        return subprocess.run(command, **self._options(**options))

    def launch(
        self,
        *command: object,
        broker: str | None = None,
        watch: Sequence[object] | None = None,
        **options: Any,
    ) -> Process:
        """The watchdog runs only if `watch` is its list of flags."""
        flags: list[object] = ["--broker", broker] if broker else []
        flags += ["--no-watchdog"] if watch is None else watch
        return self.start("hangscope", *flags, "--", *command, **options)

    def broker(self, address: str = "127.0.0.1:0") -> Process:
        return self.start("broker", "--bind", address).wait_for_output("listening on")

    def collector(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.run("collector", *arguments, **options)

    def ask(self, *arguments: object, status: int | tuple[int, ...] = 0) -> Any:
        result = self.collector(*arguments, "--json")
        expect(result.returncode in (status if isinstance(status, tuple) else (status,)), result)
        return json.loads(result.stdout)

    def ask_until(self, condition: Callable[[Any], object], *arguments: str) -> Any:
        """The first answer that meets the condition, for a job that is still getting there."""
        last = None

        def met() -> Any:
            nonlocal last
            last = self.collector(*arguments, "--json")
            return last.stdout and condition(answer := json.loads(last.stdout)) and answer

        try:
            return wait_for(met, " ".join(arguments))
        except AssertionError as error:
            raise AssertionError(f"{error}; the last answer was {last}") from None

    def wait_for_ranks(self, count: int, *arguments: str) -> Any:
        def complete(status: Any) -> bool:
            return len(status["ranks"]) == count and not status["unanswered"]

        return self.ask_until(complete, "status", *arguments)["ranks"]


@contextlib.contextmanager
def temporary_site(programs: Path = BIN) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), programs) as site:
        try:
            yield site
        finally:
            for process in reversed(site.processes):
                process.end()

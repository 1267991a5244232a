"""Starts a process, waits for what it prints, and ends it with all that it has started."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")


def expect(condition: object, otherwise: object) -> None:
    if not condition:
        raise AssertionError(otherwise)


def wait_for(condition: Callable[[], Value], what: str, seconds: float = 60) -> Value:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        expect(time.monotonic() < deadline, f"timed out waiting for {what}")
        time.sleep(0.05)
    return value


def process_stat(pid: int | str) -> tuple[str, str, int] | None:
    """Its name, state and parent, or None if it is gone."""
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
    except OSError:
        return None
    state, parent = tail.split()[:2]
    return head.partition("(")[2], state, int(parent)


def is_running(pid: int) -> bool:
    stat = process_stat(pid)
    return stat is not None and stat[1] != "Z"


def children(pid: int) -> dict[int, str]:
    stats = {int(path.name): process_stat(path.name) for path in Path("/proc").glob("[0-9]*")}
    return {child: stat[0] for child, stat in stats.items() if stat and stat[2] == pid}


def descendants(pid: int) -> list[int]:
    return [found for child in children(pid) for found in (child, *descendants(child))]


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Process:
    def __init__(self, command: Sequence[str | Path], log: Path, **options: Any) -> None:
        self.log = log
        with log.open("w") as output:
            usual: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            self.popen = subprocess.Popen(command, start_new_session=True, **(usual | options))
        self.pid = self.popen.pid

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def warnings(self) -> list[str]:
        return re.findall(r"hangscope: .*", self.output)

    @property
    def address(self) -> str:
        """Where a broker listens."""
        return str(re.findall(r"listening on (\S+)", self.output)[0])

    def prints(self, text: str, count: int = 1, seconds: float = 240) -> bool:
        """False if the time passes, or the process ends, without it."""

        def seen() -> bool:
            return self.output.count(text) >= count

        with contextlib.suppress(AssertionError):
            wait_for(lambda: self.popen.poll() is not None or seen(), text, seconds)
        return seen()

    def wait_for_output(self, text: str, count: int = 1) -> "Process":
        if not self.prints(text, count):
            why = "timed out" if self.popen.poll() is None else "ended"
            raise AssertionError(f"it {why} without printing {text!r}:\n{self.output}")
        return self

    def child(self, name: str) -> int:
        def found() -> list[int]:
            return [pid for pid, its_name in children(self.pid).items() if its_name == name]

        return wait_for(found, name)[0]

    def finish(self) -> int:
        """Ends a job that reads its input, and returns its exit status."""
        if self.popen.stdin:
            self.popen.stdin.close()
        return self.popen.wait(120)

    def kill(self) -> None:
        # By descent, since torchrun's ranks are in sessions of their own.
        if self.popen.poll() is None:
            send_signal([self.pid, *descendants(self.pid)], signal.SIGKILL)
        self.popen.wait()

    def end(self) -> None:
        """Lets its group clean up first. torchrun gives its ranks 30 s for that."""
        send_signal([-self.pid], signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(35)
        self.kill()
        send_signal([-self.pid], signal.SIGKILL)

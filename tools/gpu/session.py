"""A job on a GPU or on the rig, on a site of its own."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# For the whole folder: its scripts import this file before `support`.
sys.path.insert(1, str(Path(__file__).resolve().parents[2] / "tests"))
from support.processes import Process, expect
from support.sites import Site, temporary_site


@dataclass(frozen=True)
class Job:
    site: Site
    process: Process

    @property
    def folder(self) -> Path:
        return self.site.folder

    @property
    def warnings(self) -> list[str]:
        return self.process.warnings

    def ask(self, *arguments: str) -> Any:
        return self.site.ask(*arguments, status=(0, 1, 3))

    def profile(self, *flags: str, seconds: float = 1) -> tuple[Any, list[Any]]:
        """The summary and the slices."""
        path = self.folder / "trace.json"
        summary = self.ask("request", "profile", f"--duration={seconds}", "-o", str(path), *flags)
        events = json.loads(path.read_text())["traceEvents"]
        return summary, [event for event in events if event["ph"] == "X"]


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
        if flags is not None:
            command = ["hangscope", "--broker=127.0.0.1:0", "--http=off", *flags, "--", *command]
        torchs_nccl = [f"{folder}/nvidia/nccl/lib" for folder in sys.path if folder]
        with temporary_site(self.programs) as site:
            site.env |= {
                "TORCH_FR_DUMP_TEMP_FILE": f"{site.folder}/dump_",
                "NCCL_SOCKET_IFNAME": "lo",
                "NCCL_IB_DISABLE": "1",
                "LD_LIBRARY_PATH": ":".join([*torchs_nccl, os.environ.get("LD_LIBRARY_PATH", "")]),
                **settings,
            }
            process = site.start(*command, stdin=subprocess.DEVNULL)
            try:
                expect(process.prints("READY", ready), "no start")
                yield Job(site, process)
            except AssertionError as error:
                output = process.output[-3000:]
                raise AssertionError(f"{error}\nThe job's output:\n{output}") from None

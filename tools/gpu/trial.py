"""Runs one of the NCCL jobs under the watchdog, on a GPU or on the rig."""

import contextlib
import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from session import Job, Machine
from support.sites import torchrun
from truth import HANG_AFTER, JOBS, Case

_ENDED_AS_HUNG = 124
_TORCH_ERROR = r"\[E\d+ .*|^.*(?:Traceback \(most recent|CUDA (?:error|warning)).*"


@dataclass(frozen=True)
class Outcome:
    verdict: Any
    # What is never excused: a healthy job's crash, or the blame of an innocent rank.
    harm: list[str]
    errors: list[str]

    def __str__(self) -> str:
        seen = f"{self.verdict['state']}: {self.verdict['summary']}"
        return "; ".join([*self.harm, *self.errors, seen])


def watch(
    machine: Machine, case: Case, flags: Sequence[str] = ()
) -> contextlib.AbstractContextManager[Job]:
    settings = {
        "HANG_AFTER": str(HANG_AFTER),
        "CULPRIT": "" if case.culprit is None else str(case.culprit),
        # Between a timeout and the abort PyTorch sleeps four times this, by default a minute.
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "500",
    }
    on_hang = "terminate" if case.healthy else "report"
    return machine.start(
        [*torchrun(machine.python), str(JOBS / case.script)],
        [f"--hang-after={case.hang_after}", f"--on-hang={on_hang}", *flags],
        settings | case.env,
    )


def incidents(job: Job) -> list[Path]:
    return sorted(path.parent for path in job.folder.glob("hangscope-out/2*/verdict.json"))


def finish(job: Job) -> list[str]:
    """Tells a healthy job to end. Returns the signs that it came to harm."""
    (job.folder / "enough").touch()
    status = job.process.finish()
    harm = [f"exit status {status}"] if status else []
    return harm + re.findall(_TORCH_ERROR, job.process.output, re.MULTILINE)[:3]


def judge(job: Job, case: Case, snapshot: Path) -> Outcome:
    """Takes the first incident, or else asks for a diagnosis, and saves what that rests on."""
    patience = case.hang_after + (15 if case.needs_incident else 1)
    asked = job.folder / "asked"
    if not job.process.prints("hangscope: the evidence is in", seconds=patience):
        try:
            job.ask("diagnose", f"--hang-after={HANG_AFTER}", f"--save={asked}")
        except AssertionError:
            if not incidents(job):  # One may have ended the job meanwhile.
                raise
    harm = finish(job) if case.healthy else []
    if job.process.popen.returncode == _ENDED_AS_HUNG:
        harm = []  # It follows from the verdict, which counts as wrong.
    folders = [*incidents(job), asked]
    shutil.copyfile(folders[0] / "snapshot.hangscope", snapshot)
    verdicts = [
        json.loads((folder / "verdict.json").read_text())
        for folder in folders
        if (folder / "verdict.json").exists()
    ]
    errors = case.errors(verdicts[0])
    if case.needs_incident and folders == [asked]:
        errors.append("no incident")
    blamed = {rank for verdict in verdicts for rank in case.innocents_blamed(verdict)}
    return Outcome(verdicts[0], harm + [f"rank {rank} blamed" for rank in sorted(blamed)], errors)


def try_case(machine: Machine, case: Case, snapshot: Path, flags: Sequence[str] = ()) -> Outcome:
    with watch(machine, case, flags) as job:
        return judge(job, case, snapshot)

"""Tells the agent when this rank leaves the job, and with what exception."""

from __future__ import annotations

import os
import sys
import time

from . import patches, probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_MOST_FRAMES = 64
_MOST_CHARACTERS = 300
_MOST_MASKED = 8192
# What the analysis knows an error in communication by.
_COMMUNICATION = (
    *("gloo", "NCCL", "monitoredBarrier", "Socket Timeout"),
    *("DistBackendError", "DistNetworkError", "DistStoreError"),
)

_announced = False
_watching = False
_times_noted: dict[object, int] = {}


def watch_exceptions() -> None:
    """Threads that are not daemons can keep a failed process from ever reaching its exit."""
    global _watching
    if _watching:
        return
    _watching = True
    jobs_hook = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        _announce(error)
        jobs_hook(kind, error, traceback)

    patches.replace(sys, "excepthook", excepthook)


class Raising:
    """Around a call that waits for other ranks, and so may keep an exception from ever showing."""

    noted = False

    def __enter__(self) -> None:
        error = sys.exc_info()[1]
        if not isinstance(error, Exception) or not probe.has_noted:
            return
        with probe.contained("noting an exception"):
            frames = _frames(error)
            # A job may handle one in every step, and the notes have only so much room.
            place = (type(error).__name__, *frames[:1])
            _times_noted[place] = _times_noted.get(place, 0) + 1
            if _times_noted[place] <= 8:
                self.noted = True
                probe.note(raising=_describe(error, _plain_arguments), traceback=frames)

    def __exit__(self, *_: object) -> None:
        if self.noted:
            with probe.contained("noting an exception"):
                probe.note(raising=[])


def note_leaving() -> None:
    if probe.has_noted:
        with probe.contained("noting the exit"):
            probe.note(ending_ns=time.time_ns())


def at_exit() -> None:
    # Before the first group, or under a hook of the job's own, this is how we learn of it.
    error = getattr(sys, "last_value", None)
    if error is not None and (
        probe.has_noted or any(name in os.environ for name in _RANK_VARIABLES)
    ):
        _announce(error)
    note_leaving()
    probe.close()


def _announce(error: BaseException) -> None:
    global _announced
    with probe.contained("noting an exception"):
        if _announced or not _ends_the_program(error):
            return
        _announced = True
        if isinstance(error, KeyboardInterrupt):
            probe.note(ending_ns=time.time_ns(), signal=2)
        else:
            probe.note(
                ending_ns=time.time_ns(), exceptions=_describe(error), traceback=_frames(error)
            )
        probe.library().hangscope_probe_announce()


def _ends_the_program(error: BaseException) -> bool:
    """Libraries also pass exceptions that they have caught to the hook, and go on."""
    traceback = error.__traceback__
    if traceback is None or traceback.tb_frame.f_back is not None or hasattr(sys, "ps1"):
        return False
    outermost = sys._getframe()
    while outermost.f_back is not None:
        outermost = outermost.f_back
    program = traceback.tb_frame.f_globals.get("__name__") in ("__main__", "runpy")
    return program and outermost is not traceback.tb_frame


def _describe(
    error: BaseException, text_of: Callable[[BaseException], str] = str
) -> list[tuple[str, str, bool]]:
    """Types, messages and whether hidden. A root cause can point to another rank."""
    shown, root = _root_cause(error, past_hidden=False), _root_cause(error, past_hidden=True)
    told = [error] if shown is error else [error, shown]
    described = [(type(one).__name__, _first_line(one, text_of), False) for one in told]
    # Of what `raise ... from None` has hidden, only this much is told, which spares the rank blame.
    whole = f"{type(root).__name__}: {_first_line(root, text_of)}"
    if root is not shown and (marks := [mark for mark in _COMMUNICATION if mark in whole]):
        described.append((type(root).__name__, marks[0], True))
    return described


def _root_cause(error: BaseException, past_hidden: bool) -> BaseException:
    seen = set()
    while id(error) not in seen:
        seen.add(id(error))
        if error.__cause__ is not None:
            error = error.__cause__
        elif error.__context__ is not None and (past_hidden or not error.__suppress_context__):
            error = error.__context__
    return error


def _plain_arguments(error: BaseException) -> str:
    """The job may go on, and str() would run its code, or wait for a tensor that is on the GPU."""
    parts = [*error.args, error.filename] if isinstance(error, OSError) else error.args
    return ": ".join(part for part in parts if type(part) is str)


def _first_line(error: BaseException, text_of: Callable[[BaseException], str]) -> str:
    from . import masking

    try:
        line = text_of(error).strip().partition("\n")[0]
    except Exception:
        line = ""
    # Masked before the cut, which could leave half a secret that no longer looks like one.
    return masking.masked(line[:_MOST_MASKED])[:_MOST_CHARACTERS]


def _frames(error: BaseException) -> list[tuple[str, str, int]]:
    import traceback

    frames = [
        (frame.f_code.co_name, frame.f_code.co_filename, line or 0)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return frames[::-1][:_MOST_FRAMES]

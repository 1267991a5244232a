"""Tells the agent when this rank leaves the job, and with what exception."""

from __future__ import annotations

import os
import sys
import time

from . import patches, probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")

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
            from . import exceptions

            frames = exceptions.frames(error)
            # A job may handle one in every step, and the notes have only so much room.
            place = (type(error).__name__, *frames[:1])
            _times_noted[place] = _times_noted.get(place, 0) + 1
            if _times_noted[place] <= 8:
                self.noted = True
                probe.note(
                    raising=exceptions.describe(error, exceptions.plain_arguments), traceback=frames
                )

    def __exit__(self, *_: object) -> None:
        if self.noted:
            with probe.contained("noting an exception"):
                probe.note(raising=[])


def note_leaving() -> None:
    """With its last line: where it has raised, or else where it is."""
    if probe.has_noted:
        with probe.contained("noting the exit"):
            from . import exceptions

            error = sys.exc_info()[1]
            if error is None:
                probe.note(ending_ns=time.time_ns(), traceback=exceptions.callers(sys._getframe()))
                return
            # Its peers may fail, and be judged, before the exception has reached the top.
            failed = isinstance(error, Exception)
            probe.note(
                ending_ns=time.time_ns(),
                traceback=exceptions.frames(error),
                printed=exceptions.printed(error) if failed and exceptions.is_plain(error) else "",
                handling=exceptions.describe(error, exceptions.plain_arguments) if failed else [],
            )


def at_exit() -> None:
    # Before the first group, or under a hook of the job's own, this is how we learn of it.
    error = getattr(sys, "last_value", None)
    if error is not None and (
        probe.has_noted or any(name in os.environ for name in _RANK_VARIABLES)
    ):
        _announce(error)
    if caught := sys.modules.get(f"{__package__}.caught"):
        caught.at_exit()
    note_leaving()
    probe.close()


def announce(**fields: object) -> None:
    global _announced
    if not _announced:
        _announced = True
        probe.note(ending_ns=time.time_ns(), **fields)
        probe.library().hangscope_probe_announce()


def await_release() -> None:
    """For an exit that runs no exit handlers, so that its peers are still there to be looked at."""
    if _announced and probe.is_heard():
        probe.close()


def _announce(error: BaseException) -> None:
    with probe.contained("noting an exception"):
        if _announced or not _ends_the_program(error):
            return
        from . import exceptions

        announce(
            **{"signal": 2} if isinstance(error, KeyboardInterrupt) else exceptions.fields(error)
        )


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

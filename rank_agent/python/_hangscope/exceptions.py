"""Turns an exception into plain, masked values. Keeping the object would keep its tensors."""

from __future__ import annotations

import opcode
import traceback
from collections.abc import Callable, Iterable
from types import FrameType

from . import masking

_MOST_FRAMES = 64
_MOST_CHARACTERS = 300
_MOST_MASKED = 8192
_MOST_LINES = 300
# What the analysis knows an error in communication by.
_COMMUNICATION = (
    *("gloo", "NCCL", "monitoredBarrier", "Socket Timeout", "Operation timed out!"),
    *("DistBackendError", "DistNetworkError", "DistStoreError"),
)


def fields(error: BaseException) -> dict[str, object]:
    """Of the note that announces it."""
    return {
        "exceptions": describe(error),
        "traceback": frames(error),
        "printed": printed(error),
        "deliberate": _is_deliberate(error),
        "passed_on_from": _failed_peers(error),
    }


def printed(error: BaseException) -> str:
    try:
        text = "".join(traceback.TracebackException.from_exception(error).format())
    except Exception:  # Its class has methods of its own that fail.
        return ""
    lines = text.splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = ["  ..."]
    # Masked before the cut, which could leave half a secret that no longer looks like one.
    masked = masking.masked("\n".join(line[:_MOST_MASKED] for line in lines))
    return "".join(line[: 2 * _MOST_CHARACTERS] + "\n" for line in masked.splitlines())


def is_plain(error: BaseException) -> bool:
    """Whether it can be printed without running the job's code or waiting for a GPU."""
    return all(
        type(type(one).__str__) is type(object.__str__)
        and all(type(part) in (str, int) for part in one.args)
        for one in _chain(error, past_hidden=False)
    )


def _is_deliberate(error: BaseException) -> bool:
    """Whether it comes of a `raise` or an `assert` outside PyTorch, with no stated cause."""
    entry = error.__traceback__
    if entry is None or error.__cause__ is not None:
        return False
    while entry.tb_next is not None:
        entry = entry.tb_next
    # A slice, since a frame that C code has added may have no instruction there.
    instruction = entry.tb_frame.f_code.co_code[entry.tb_lasti : entry.tb_lasti + 1]
    package = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
    return instruction == bytes([opcode.opmap["RAISE_VARARGS"]]) and package != "torch"


def _checkpoint_failures(error: BaseException) -> dict[int, tuple[BaseException, object]]:
    """torch.distributed.checkpoint raises each rank's error on all of them."""
    return getattr(error, "failures", {}) if type(error).__name__ == "CheckpointException" else {}


def _failed_peers(error: BaseException) -> list[int]:
    """Empty if this rank is one of those whose part of the checkpoint has failed."""
    failures = _checkpoint_failures(error)
    if not failures:
        return []
    import torch.distributed as dist

    # They are numbered within the checkpoint's group, which only the frame that raised knows.
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    wrapper = frame.f_locals.get("self")
    if getattr(wrapper, "rank", min(failures)) in failures:
        return []
    group = getattr(wrapper, "group", None)
    known = group is not None and dist.is_initialized()
    return sorted(dist.get_global_rank(group, rank) if known else rank for rank in failures)


def describe(
    error: BaseException, text_of: Callable[[BaseException], str] = str
) -> list[tuple[str, str, bool]]:
    """Types, messages and whether hidden. A cause can point to another rank."""

    def marks(one: BaseException) -> list[str]:
        whole = f"{type(one).__name__}: {_first_line(one, text_of)}"
        return [mark for mark in _COMMUNICATION if mark in whole]

    shown = _chain(error, past_hidden=False)
    causes = [one for one in shown[1:] if marks(one)] or shown[1:]
    told = [error, *causes[-1:]]
    described = [(type(one).__name__, _first_line(one, text_of), False) for one in told]
    # Of what `raise ... from None` has hidden, only this much is told, which spares the rank blame.
    hidden = [one for one in _chain(error, past_hidden=True)[len(shown) :] if marks(one)]
    return described + [(type(one).__name__, marks(one)[0], True) for one in hidden[-1:]]


def _members(error: BaseException) -> tuple[BaseException, ...]:
    """Of an exception group, which Python 3.10 has only from a package."""
    is_group = any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__)
    return getattr(error, "exceptions", ()) if is_group else ()


def _chain(error: BaseException, past_hidden: bool) -> list[BaseException]:
    """Itself, and then its causes down to the root."""
    chain: dict[int, BaseException] = {}
    while id(error) not in chain:
        chain[id(error)] = error
        if failures := _checkpoint_failures(error):
            error = failures[min(failures)][0]
        elif members := _members(error):
            error = members[0]
        elif error.__cause__ is not None:
            error = error.__cause__
        elif error.__context__ is not None and (past_hidden or not error.__suppress_context__):
            error = error.__context__
    return list(chain.values())


def plain_arguments(error: BaseException) -> str:
    """The job may go on, and str() would run its code, or wait for a tensor that is on the GPU."""
    parts = [*error.args, error.filename] if isinstance(error, OSError) else error.args
    return ": ".join(part for part in parts if type(part) is str)


def _first_line(error: BaseException, text_of: Callable[[BaseException], str]) -> str:
    try:
        line, _, rest = text_of(error).strip().partition("\n")
        # A DataLoader gives its worker's exception only as text.
        if rest.startswith("Original Traceback"):
            line += " " + next((one for one in rest.splitlines()[1:] if one[:1] != " "), "")
    except Exception:
        line = ""
    return masking.masked(line[:_MOST_MASKED])[:_MOST_CHARACTERS]


def frames(error: BaseException) -> list[tuple[str, str, int]]:
    own = _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))
    return (frames(members[0]) + own)[:_MOST_FRAMES] if (members := _members(error)) else own


def callers(frame: FrameType) -> list[tuple[str, str, int]]:
    return _innermost(traceback.walk_stack(frame))


def _innermost(stack: Iterable[tuple[FrameType, int]]) -> list[tuple[str, str, int]]:
    """Without our own."""
    return [
        (frame.f_code.co_name, frame.f_code.co_filename, line or 0)
        for frame, line in stack
        if frame.f_globals.get("__package__") != __package__
    ][:_MOST_FRAMES]

"""The way to libhangscope.so, and the guard that keeps our failures out of the job."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # Importing typing would cost every Python process 10 ms.
if TYPE_CHECKING:
    import ctypes

_LIBRARY_PATH = os.path.join(os.path.dirname(__file__), "..", "..", "libhangscope.so")
_library: ctypes.CDLL | None = None
_warned = False


class contained:
    """Turns any failure of ours into one warning line a process."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        global _warned
        if not isinstance(error, Exception):
            return False
        if not _warned:
            _warned = True
            line = f"hangscope: {self._doing} failed ({error!a}); stacks still work\n"
            try:
                os.write(2, line.encode())
            except OSError:
                pass
        return True


def is_loaded() -> bool:
    return _library is not None


def library() -> ctypes.CDLL:
    global _library
    if _library is None:
        import ctypes

        _library = ctypes.CDLL(_LIBRARY_PATH)
    return _library


def note(**fields: object) -> None:
    import json

    if failure := library().hangscope_probe_note(json.dumps(fields).encode()):
        raise OSError(failure, os.strerror(failure))


def close() -> None:
    if _library is not None:
        _library.hangscope_probe_close()

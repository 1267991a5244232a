"""For a job that cannot be wrapped in the launcher."""

import contextlib
import ctypes
import errno
import os
import sys
from typing import Literal

from _hangscope import probe

_started = False


def start(
    *,
    broker: str | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    output: str | os.PathLike[str] | None = None,
    hang_after: float | None = None,
    slow_limit: float | None = None,
    on_incident: str | None = None,
    on_incident_timeout: float | None = None,
    on_hang: Literal["report", "terminate"] | None = None,
    every: float | None = None,
    watchdog: bool = True,
    http: int | str | None = None,
) -> bool:
    """Does for this process what `hangscope -- COMMAND` does. Call it on every rank.

    The arguments are the launcher's options. `rank` and `world_size` are needed only where neither
    a process group nor the environment gives them. Under the launcher, and when it has been called
    already, it changes nothing.

    Returns whether hangscope runs. A bad argument raises ValueError; any other failure is one line
    on stderr, and the job goes on.
    """
    settings = {
        "broker": broker,
        "output": None if output is None else os.fspath(output),
        "hang-after": hang_after,
        "slow-limit": slow_limit,
        "on-incident": on_incident,
        "on-incident-timeout": on_incident_timeout,
        "on-hang": on_hang,
        "every": every,
        "http": http,
    }
    return start_with(identity(rank, world_size) | settings, [] if watchdog else ["--no-watchdog"])


def stop() -> None:
    """Ends what start() began: its processes, thread, descriptors, wrappers and variables."""
    global _started
    if not _started:
        return
    from _hangscope import late

    _started = False
    late.leave()
    probe.library().hangscope_stop()


def runs_already() -> bool:
    return _started or "HANGSCOPE_AGENT_SOCKET" in os.environ


def identity(rank: int | None, world_size: int | None) -> dict[str, object]:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    if rank is None and world_size is None and c10d is not None and c10d.is_initialized():
        rank, world_size = c10d.get_rank(), c10d.get_world_size()
    return {"rank": rank, "world-size": world_size}


def start_with(settings: dict[str, object], flags: list[str]) -> bool:
    global _started
    from _hangscope import late

    options = flags + [f"--{name}={value}" for name, value in settings.items() if value is not None]
    if bad := [option for option in options if "\0" in option or option.endswith("=")]:
        raise ValueError(f"hangscope: {bad[0]!r} is empty or holds a NUL")
    words = (ctypes.c_char_p * (len(options) + 1))(*map(os.fsencode, options))
    remarks = ctypes.create_string_buffer(4096)
    failure = probe.library().hangscope_probe_start(words, remarks, ctypes.c_size_t(len(remarks)))
    if failure == errno.EINVAL:
        raise ValueError(os.fsdecode(remarks.value).strip())
    with contextlib.suppress(OSError):
        os.write(2, remarks.value)
    if failure:
        return False
    if "HANGSCOPE_AGENT_SOCKET" not in os.environ:
        _started = True
    # Under the launcher too, in case the job has lost its PYTHONPATH.
    late.enter()
    return True

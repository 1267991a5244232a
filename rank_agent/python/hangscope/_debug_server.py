"""In place of the two functions of torch.distributed.debug."""

import os
import warnings
from collections.abc import Collection

from . import _start

_DEFAULT_PORT = 25999
_DEFAULT_TIMEOUT = 60.0


def start_debug_server(
    port: int = _DEFAULT_PORT,
    worker_port: int = 0,
    start_method: str | None = None,
    dump_dir: str | os.PathLike[str] | None = None,
    dump_interval: float = 60.0,
    enabled_dumps: Collection[str] | None = None,
    handlers: Collection[object] | None = None,
    fetch_timeout: float = _DEFAULT_TIMEOUT,
) -> None:
    """As start(), with PyTorch's arguments. On rank 0 it returns once the page listens.

    Every `start_method` is honoured, since the page is a program of its own and no fork of the job.
    """
    timeout, interval = min(max(fetch_timeout, 0.01), 1800), min(max(dump_interval, 1), 1e7)
    unmet = {
        "worker_port, since ranks open no port": worker_port != 0,
        "enabled_dumps, since a snapshot holds stacks and collectives": enabled_dumps is not None,
        "handlers: use hangscope.register_handler()": handlers is not None,
        f"dump_interval, and takes {interval:g} s": dump_dir and interval != dump_interval,
        f"fetch_timeout, and takes {timeout:g} s": timeout != fetch_timeout,
        "port, dump_dir or fetch_timeout, since it runs already": _start.runs_already()
        and (port, dump_dir, fetch_timeout) != (_DEFAULT_PORT, None, _DEFAULT_TIMEOUT),
        f"port {port} under the launcher: give that --http {port}": port == _DEFAULT_PORT
        and not os.environ.get("HANGSCOPE_LAUNCHER_HTTP", str(port)).endswith(str(port)),
    }
    for what, given in unmet.items():
        if given:
            warnings.warn(f"hangscope cannot honour {what}", stacklevel=2)
    settings: dict[str, object] = {"http": port, "http-timeout": timeout}
    if dump_dir is not None:
        settings |= {"output": os.fspath(dump_dir), "every": interval}
    _start.start_with(_start.identity(None, None) | settings, [])


def stop_debug_server() -> None:
    _start.stop()

"""What hangscope does inside a job's Python processes.

Until the job imports torch.distributed this loads no library and starts no thread: our libstdc++
could shadow the newer one that torch brings, and a thread would make the job's forks unsafe.
"""

import atexit
from types import ModuleType

from . import endings, import_hook, permission, probe

_installed = False


def install() -> None:
    global _installed
    if _installed:  # Under two launchers, the first hook runs the second.
        return
    _installed = True
    with probe.contained("start-up"):
        permission.let_launcher_read_us()
        import_hook.after_import("torch.distributed.distributed_c10d", _watch_groups)
        # Registered first, so it runs after the job's own exit handlers, which may still hang.
        atexit.register(endings.at_exit)


def _watch_groups(c10d: ModuleType) -> None:
    with probe.contained("watching process groups"):
        from . import groups

        groups.watch(c10d)

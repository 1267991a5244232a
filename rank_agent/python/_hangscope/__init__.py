"""What hangscope does inside a job's Python processes.

Until the job imports torch this loads no library, and until it makes a process group or joins Ray
it starts no thread, which would make its forks unsafe.
"""

import atexit
from types import ModuleType

from . import endings, import_hook, permission, probe

# For each module of the job's, the one of ours whose watch() gets it.
_WATCHERS = {
    "torch.distributed.distributed_c10d": "groups",
    "torch.autograd.profiler": "torch_profiler",
    "multiprocessing.pool": "pools",
    "multiprocess.pool": "pools",
    "ray._private.worker": "ray_roles",
    "deepspeed.launcher.multinode_runner": "deepspeed_hosts",
}

_installed = False


def install() -> None:
    global _installed
    if _installed:  # Under two launchers, the first hook runs the second.
        return
    _installed = True
    with probe.contained("start-up"):
        permission.let_launcher_read_us()
        for name in _WATCHERS:
            _watch_once_imported(name)
        # Registered first, so it runs after the job's own exit handlers, which may still hang.
        atexit.register(endings.at_exit)


def _watch_once_imported(name: str) -> None:
    def watch(module: ModuleType) -> None:
        with probe.contained(f"watching {name}"):
            __import__(f"{__name__}.{_WATCHERS[name]}", fromlist=["watch"]).watch(module)

    import_hook.after_import(name, watch)

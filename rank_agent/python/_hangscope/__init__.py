"""What hangscope does inside a job's Python processes.

Until the job imports torch this loads no library, and until it makes a process group or joins Ray
it starts no thread, which would make its forks unsafe.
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
        import_hook.after_import("torch.autograd.profiler", _watch_profiler)
        for pool in ("multiprocessing.pool", "multiprocess.pool"):
            import_hook.after_import(pool, _watch_pool)
        import_hook.after_import("ray._private.worker", _watch_ray)
        import_hook.after_import("deepspeed.launcher.multinode_runner", _watch_deepspeed)
        # Registered first, so it runs after the job's own exit handlers, which may still hang.
        atexit.register(endings.at_exit)


def _watch_profiler(profiler: ModuleType) -> None:
    with probe.contained("watching torch.profiler"):
        from . import torch_profiler

        torch_profiler.watch(profiler)


def _watch_pool(pool: ModuleType) -> None:
    with probe.contained("watching pools"):
        from . import pools

        pools.watch(pool)


def _watch_ray(worker: ModuleType) -> None:
    with probe.contained("watching Ray"):
        from . import ray_roles

        ray_roles.watch(worker)


def _watch_deepspeed(runners: ModuleType) -> None:
    with probe.contained("watching DeepSpeed's launcher"):
        from . import deepspeed_hosts

        deepspeed_hosts.watch(runners)


def _watch_groups(c10d: ModuleType) -> None:
    with probe.contained("watching process groups"):
        from . import caught, groups

        groups.watch(c10d)
        caught.watch()

"""Notes a pool's worker that has died. The pool replaces it unseen, and never answers its task."""

import time
from types import ModuleType
from typing import Any

from . import patches, probe


def watch(module: ModuleType) -> None:
    reap = module.Pool._join_exited_workers

    def _join_exited_workers(pool: list[Any]) -> object:
        before = list(pool)
        cleaned = reap(pool)
        with probe.contained("noting a pool's worker"):
            for worker in before if cleaned and probe.is_heard() else ():
                if worker not in pool and worker.exitcode:
                    probe.note(dead_worker=worker.pid, code=worker.exitcode, at_ns=time.time_ns())
        return cleaned

    patches.replace(module.Pool, "_join_exited_workers", staticmethod(_join_exited_workers))

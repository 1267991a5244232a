"""Notes what this process is to Ray, and for which of the cluster's jobs it works."""

import functools
from types import ModuleType
from typing import Any

from . import patches, probe

_cluster = ""
_is_actor = False


def watch(worker: ModuleType) -> None:
    _watch_connecting(worker)
    _watch_loading(worker)


def _watch_connecting(worker: ModuleType) -> None:
    theirs = worker.connect

    @functools.wraps(theirs)
    def connect(node: Any, *args: object, **kwargs: object) -> object:
        global _cluster
        result = theirs(node, *args, **kwargs)
        with probe.contained("noting Ray's job"):
            _cluster = node.session_name
            if worker.global_worker.mode == worker.SCRIPT_MODE:
                _note(worker.global_worker.current_job_id, driver=True)
        return result

    patches.replace(worker, "connect", connect)


def _watch_loading(worker: ModuleType) -> None:
    """A worker belongs to no job until it loads the code of an actor or of a task."""
    manager = worker.FunctionActorManager
    load_class, load_function = manager.load_actor_class, manager.get_execution_info

    @functools.wraps(load_class)
    def load_actor_class(self: object, job_id: Any, descriptor: Any) -> object:
        global _is_actor
        with probe.contained("noting Ray's actor"):
            its = worker.global_worker
            # Later calls are for the classes of the handles that it is given.
            if its.mode == worker.WORKER_MODE and not _is_actor and not its.actor_id.is_nil():
                _is_actor = True
                actor = {"actor": its.actor_id.hex(), "name": its.actor_name}
                _note(job_id, driver=False, actor_class=descriptor.class_name, **actor)
        return load_class(self, job_id, descriptor)

    @functools.wraps(load_function)
    def get_execution_info(self: object, job_id: Any, descriptor: Any) -> object:
        if not probe.has_noted:
            with probe.contained("noting Ray's job"):
                _note(job_id, driver=False)
        return load_function(self, job_id, descriptor)

    patches.replace(manager, "load_actor_class", load_actor_class)
    patches.replace(manager, "get_execution_info", get_execution_info)


def _note(job_id: Any, **fields: object) -> None:
    probe.note(cluster=_cluster, ray_job=job_id.hex(), **fields)

"""Makes up dumps in the format of PyTorch's flight recorder, for benchmarks and tests."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_CALLERS = [
    {"name": "train_step", "filename": "/workspace/train.py", "line": 212},
    {"name": "<module>", "filename": "/workspace/train.py", "line": 346},
]


@dataclass(frozen=True)
class Group:
    name: str
    members: tuple[int, ...]
    description: str = "undefined"


@dataclass(frozen=True)
class Call:
    group: Group
    operation: str = "nccl:all_reduce"
    elements: int = 1024
    finished: bool = True


def dump(calls: Iterable[Call]) -> dict[str, Any]:
    """One rank's dump, as torch 2.14 writes it for NCCL."""
    counts: Counter[Group] = Counter()
    completed: dict[Group, int] = {}
    entries: list[dict[str, Any]] = []
    for number, call in enumerate(calls):
        counts[call.group] += 1
        created_ns = 1_800_000_000_000_000_000 + number * 1_000_000
        if call.finished:
            completed[call.group] = counts[call.group]
        entries.append(
            {
                "frames": list(_CALLERS),
                "record_id": number,
                "pg_id": list(counts).index(call.group),
                "process_group": (call.group.name, call.group.description),
                "thread_name": "python",
                "thread_id": "140212345678656",
                "collective_seq_id": counts[call.group],
                "p2p_seq_id": 0,
                "op_id": counts[call.group],
                "profiling_name": call.operation,
                "time_created_ns": created_ns,
                "input_sizes": [[call.elements]],
                "input_dtypes": ["Float"],
                "output_sizes": [[call.elements]],
                "output_dtypes": ["Float"],
                "state": "completed" if call.finished else "scheduled",
                "time_discovered_started_ns": None,
                "time_discovered_completed_ns": created_ns + 500_000 if call.finished else None,
                "retired": call.finished,
                "timeout_ms": 600_000,
                "is_p2p": False,
            }
        )
    return {
        "version": "2.10",
        "comm_lib_version": "2.29.7",
        "pg_config": {
            group.name: {
                "name": group.name,
                "desc": group.description,
                "ranks": str(list(group.members)),
            }
            for group in counts
        },
        "pg_status": {
            str(number): {
                "last_enqueued_collective": count,
                "last_started_collective": -1,
                "last_completed_collective": completed.get(group, -1),
            }
            for number, (group, count) in enumerate(counts.items())
        },
        "entries": entries,
    }

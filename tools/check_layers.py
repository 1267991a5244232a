"""Fails if a C++ file includes a folder that lies above its own. See docs/architecture.md."""

import re
import sys
from pathlib import Path

# Each side lists its folders from the bottom up. Both stand on the shared ones.
SHARED = ["schemas", "broker/client"]
SIDES = [
    ["broker/server"],
    [f"rank_agent/{name}" for name in "ipc probe inspect agent launcher".split()],
    [f"collector/analysis/{name}" for name in "facts sources waits rules verdict profile".split()]
    + [f"collector/{name}" for name in "monitor gather report/words trace report".split()]
    + [f"collector/{name}" for name in "watchdog web cli".split()],
]
# These are narrower than their place suggests: they live inside the job.
ALLOWED = {
    "rank_agent/ipc": ["rank_agent/ipc"],
    "rank_agent/probe": ["rank_agent/ipc", "rank_agent/probe", "hangscope"],
}
WITHOUT_IO = ("collector/analysis/", "collector/monitor/")
# What differs between backends is a trait, which only the sources work out.
BACKEND = re.compile(r'"(gloo|nccl|mpi|xccl)')


def folders_allowed_in(path: str) -> list[str] | None:
    for side in SIDES:
        stack = SHARED + side
        for height, folder in enumerate(stack):
            if path.startswith(folder + "/"):
                return ALLOWED.get(folder, stack[: height + 1])
    return None


def main(paths: list[str]) -> int:
    faults = []
    for path in paths:
        allowed = folders_allowed_in(path)
        text = Path(path).read_text()
        for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            does_io = path.startswith(WITHOUT_IO) and header.startswith("broker/")
            if does_io or (allowed is not None and not header.startswith(tuple(allowed))):
                faults.append(f"{path} must not include {header}")
        reads_evidence = "/sources/" in path or "/profile/" in path
        if path.startswith(WITHOUT_IO) and not reads_evidence and BACKEND.search(text):
            faults.append(f"{path} must not name a backend")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

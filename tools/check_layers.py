"""Fails if a C++ file includes a folder that lies above its own. See docs/architecture.md."""

import re
import sys
from pathlib import Path

# Each side lists its folders from the bottom up. Both stand on the shared ones.
SHARED = ["schemas", "broker/client"]
SIDES = [
    ["broker/server"],
    [f"rank_agent/{name}" for name in "ipc probe inspect agent launcher".split()],
    [f"collector/{name}" for name in "analysis gather trace report watchdog web cli".split()],
]
# These are narrower than their place suggests: two live inside the job, and one does no I/O.
ALLOWED = {
    "rank_agent/ipc": ["rank_agent/ipc"],
    "rank_agent/probe": ["rank_agent/ipc", "rank_agent/probe", "hangscope"],
    "collector/analysis": ["schemas", "collector/analysis"],
}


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
        for header in re.findall(r'^#include "(.+)"', Path(path).read_text(), re.MULTILINE):
            if allowed is not None and not header.startswith(tuple(allowed)):
                faults.append(f"{path} must not include {header}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

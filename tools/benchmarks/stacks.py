"""`request stacks` against py-spy and PyStack, on every thread of a hung job's four ranks."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from measure import BIN, new_site
from support.sites import ROOT, torchrun

PEERS = Path(os.environ["PEERS"])
OURS = [str(BIN / "collector"), "request", "stacks", "--all-threads", "--json"]

Commands = Sequence[Sequence[str]]


def together(commands: Commands) -> tuple[float, list[str]]:
    start = time.perf_counter()
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    outputs = [process.communicate()[0] for process in running]
    return time.perf_counter() - start, outputs


def median(commands: Commands, times: int) -> tuple[float, list[str]]:
    runs = [together(commands) for _ in range(times)]
    return statistics.median(seconds for seconds, _ in runs), runs[0][1]


def main_frames(answer: str, rank: int, native: bool) -> list[tuple[str, int]]:
    (group,) = [group for group in json.loads(answer)["groups"] if rank in group["ranks"]]
    return [(f["function"], f["line"]) for f in group["frames"] if ("module" in f) == native]


def compare_frames(ours: str, py_spy: list[str], pystack: list[str]) -> int:
    """Exits if they disagree. Returns how many frames it compared."""
    compared = 0
    for rank, (spied, stacked) in enumerate(zip(py_spy, pystack, strict=True)):
        python = main_frames(ours, rank, native=False)
        (thread,) = [
            thread for thread in json.loads(spied) if thread["thread_name"] == "MainThread"
        ]
        (block,) = [block for block in stacked.split("Traceback for") if "in <module>" in block]
        theirs = re.findall(r'\(Python\) File ".*", line (\d+), in (.*)', block)[::-1]
        if (
            not python
            == [(f["name"].split(".")[-1], f["line"]) for f in thread["frames"]]
            == [(name, int(line)) for line, name in theirs]
        ):
            sys.exit(f"rank {rank}'s Python frames differ:\n{python}\n{thread}\n{block}")
        # The peers read debug files too, and so add inlined and private functions. Demanglers
        # differ deep inside long template names.
        names = {name for name, _ in main_frames(ours, rank, native=True) if "::" in name}
        if missing := [name for name in names if name[:500] not in block]:
            sys.exit(f"PyStack does not have {missing} in rank {rank}:\n{block}")
        compared += len(python) + len(names)
    return compared


def in_turn(commands: Commands, times: int) -> float:
    return sum(median([command], times)[0] for command in commands)


def main() -> None:
    with new_site() as site:
        job = site.launch(*torchrun(sys.executable), ROOT / "examples/hung_job.py")
        job.wait_for_output("will never come")
        site.ask_until(lambda a: len(a["groups"]) >= 3, "request", "nccl-trace", "--only-active")
        pids = [rank["pid"] for rank in site.wait_for_ranks(4)]
        first, (native,) = together([[*OURS, "--native"]])
        later, _ = median([[*OURS, "--native"]], 21)
        plain, _ = median([OURS], 21)
        pystack = [
            [str(PEERS / "pystack"), "remote", "--native", "--no-color", str(pid)] for pid in pids
        ]
        py_spy = [[str(PEERS / "py-spy"), "dump", "--json", "--pid", str(pid)] for pid in pids]
        (pystack_at_once, stacked), pystack_in_turn = median(pystack, 3), in_turn(pystack, 3)
        (py_spy_at_once, spied), py_spy_in_turn = median(py_spy, 11), in_turn(py_spy, 11)
    print(f"{compare_frames(native, spied, stacked)} frames agree")
    print(f"{'':16}{'ours':>9}  {'peer':8}{'rank by rank':>16}{'all at once':>16}")
    for name, ours, peer, times in (
        ("--native, first", first, "pystack", (pystack_in_turn, pystack_at_once)),
        ("--native, later", later, "pystack", (pystack_in_turn, pystack_at_once)),
        ("Python only", plain, "py-spy", (py_spy_in_turn, py_spy_at_once)),
    ):
        theirs = "".join(f"{1e3 * time:6.0f} ms{time / ours:6.1f}x" for time in times)
        print(f"{name:16}{1e3 * ours:6.1f} ms  {peer:8}{theirs}")


if __name__ == "__main__":
    main()

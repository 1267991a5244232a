"""Records the snapshots of tools/record-nccl."""

import argparse
import json
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neutral import neutral_snapshot
from session import Machine
from support.processes import expect
from trial import try_case
from truth import CASES, Case


def record(machine: Machine, case: Case, torch: str) -> str:
    target = case.snapshot(torch)
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder, target.name)
        outcome = try_case(machine, case, snapshot, case.flags(torch))
        snapshot.write_bytes(neutral_snapshot(snapshot.read_bytes(), socket.gethostname()))
        command = [str(machine.programs / "collector"), "analyze", "--json", str(snapshot)]
        again = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        expect(case.errors(again) == case.errors(outcome.verdict), f"live {outcome}; saved {again}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(snapshot.read_bytes())
    expect(not outcome.harm, f"recorded, but with harm: {outcome}")
    return f"wrong: {outcome}" if outcome.errors else "right"


def main() -> int:
    parser = argparse.ArgumentParser(prog="record-nccl")
    parser.add_argument("programs", type=Path)
    parser.add_argument("rigs", help="TORCH=PYTHON pairs, with spaces between them")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    pythons = dict(pair.split("=") for pair in options.rigs.split())
    known = [f"{torch}/{name}" for name in CASES for torch in pythons]
    if unknown := set(options.names) - {*known, *CASES}:
        parser.error(f"no job is named {min(unknown)}; there are {', '.join(CASES)}")

    def record_one(label: str) -> bool:
        torch, name = label.split("/")
        machine = Machine(options.programs.resolve(), pythons[torch])
        try:
            seen = record(machine, CASES[name], torch)
        except (AssertionError, ValueError, subprocess.SubprocessError) as error:
            print(f"{label:35} FAIL: {error}", flush=True)
            return False
        print(f"{label:35} {seen}", flush=True)
        return True

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no job is left running
    wanted = set(options.names or CASES)
    labels = [label for label in known if wanted & {label, label.split("/")[1]}]
    # The ranks spin, and with more jobs at once a working rank would get too little CPU to show.
    with ThreadPoolExecutor(2) as pool:
        return 0 if all(list(pool.map(record_one, labels))) else 1


if __name__ == "__main__":
    sys.exit(main())

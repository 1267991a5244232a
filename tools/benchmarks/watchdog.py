"""Seconds from a fault to the watchdog's verdict, with its default settings, on real jobs.

The peer is PyTorch's own timeout, which is 600 s for NCCL and is not waited for here.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from real_job import ask, launch

JOBS = Path(__file__).resolve().parents[2] / "tests/jobs"
NAMES = (
    "crashed size_mismatch skipped_collective cross_group_order p2p_deadlock dtype_mismatch "
    "transitive_wait stuck_dataloader gil_deadlock frozen never_joined straggler"
).split()


def time_verdict(name: str, truth: dict[str, Any]) -> str:
    last_line = "hangscope: SLOW" if truth["state"] == "slow" else "hangscope: the evidence"
    with tempfile.TemporaryDirectory() as folder:
        times: dict[str, float] = {}
        with launch(JOBS / f"{name}.py", folder, [], subprocess.STDOUT) as job:
            assert job.stdout is not None
            for line in job.stdout:
                for mark in ("FAULT-ARMED", f"hangscope: {truth['state'].upper()}", last_line):
                    if mark in line.decode():
                        times.setdefault(mark, time.perf_counter())
                if last_line in times:
                    break
            for rank in ask("status").get("ranks", []):
                if rank["state"] == "stopped":  # torchrun would wait 30 s for it.
                    os.kill(rank["pid"], signal.SIGCONT)
            job.terminate()
            job.communicate()
        kinds = [
            json.loads(path.read_text())["findings"][0]["kind"]
            for path in Path(folder).glob("hangscope-out/*/verdict.json")
        ]
    if kinds != ([] if truth["state"] == "slow" else [truth["kind"]]) or last_line not in times:
        sys.exit(f"{name} left the incidents {kinds}, and printed {list(times)}")
    fault, verdict, *saved = times.values()
    return f"{verdict - fault:5.1f} s" + "".join(
        f", saved {end - verdict:.1f} s later" for end in saved
    )


def main() -> None:
    truth = json.loads((JOBS / "truth.json").read_text())["jobs"]
    for name in NAMES:
        print(f"{name:20}{truth[name]['kind']:14}{time_verdict(name, truth[name])}", flush=True)


if __name__ == "__main__":
    main()

"""Seconds from a fault to the watchdog's verdict, with its default settings, on real jobs.

The peer is PyTorch's own timeout, which is 600 s for NCCL and is not waited for here.
"""

import json
import signal
import subprocess
import sys
import time
from typing import Any

from measure import new_site
from support.processes import descendants, send_signal
from support.sites import JOBS, torchrun

NAMES = (
    "crashed size_mismatch skipped_collective cross_group_order p2p_deadlock dtype_mismatch "
    "transitive_wait stuck_dataloader gil_deadlock frozen never_joined straggler"
).split()


def time_verdict(name: str, truth: dict[str, Any]) -> str:
    last_line = "hangscope: SLOW" if truth["state"] == "slow" else "hangscope: the evidence"
    with new_site() as site:
        times: dict[str, float] = {}
        command = [*torchrun(sys.executable), JOBS / f"{name}.py"]
        # Through a pipe, so that each line is timed as it comes.
        job = site.launch(*command, watch=[], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for line in job.popen.stdout or ():
            for mark in ("FAULT-ARMED", f"hangscope: {truth['state'].upper()}", last_line):
                if mark in line.decode():
                    times.setdefault(mark, time.perf_counter())
            if last_line in times:
                break
        send_signal(descendants(job.pid), signal.SIGCONT)  # torchrun waits 30 s for a stopped rank.
        job.popen.terminate()
        job.popen.communicate()
        kinds = [
            json.loads(path.read_text())["findings"][0]["kind"]
            for path in site.folder.glob("hangscope-out/*/verdict.json")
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

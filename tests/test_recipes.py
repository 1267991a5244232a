"""The docs' recipe for Slurm, with stand-ins for sbatch and scontrol."""

import re

import pytest
from harness import ROOT

PROGRAMS = {
    "scontrol": '[ "$1" = show ] && echo "  ReqNodeList=(null) ExcNodeList=$BARRED" || echo "$*"',
    "sbatch": 'while [ "$1" != --wrap ]; do shift; done; sh -c "$2"',
}
REQUEUED = "update JobId=7 ExcNodeList={}\nrelease 7\nrequeuehold 7\n"


@pytest.mark.parametrize(
    ("env", "calls"),
    [
        ({}, REQUEUED.format("node-b")),
        ({"BARRED": "node-[x-y]"}, REQUEUED.format("node-[x-y],node-b")),
        ({"SLURM_RESTART_COUNT": 3}, ""),
        ({"HANGSCOPE_ACTION": "restart"}, "requeue 7\n"),
        ({"HANGSCOPE_ACTION": "restart", "SLURM_RESTART_COUNT": 3}, ""),
        ({"HANGSCOPE_ACTION": "fix"}, ""),
        ({"HANGSCOPE_ACTION": "unknown"}, ""),
    ],
)
def test_a_job_is_requeued_as_its_action_says_and_only_a_few_times(site, env, calls):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/watchdog.md").read_text(), re.S | re.M)
    (recipe,) = [block for block in blocks if "scontrol" in block]
    for name, script in PROGRAMS.items():
        (site.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (site.folder / name).chmod(0o755)
    lost = {
        "HANGSCOPE_ACTION": "replace_host",
        "HANGSCOPE_CULPRIT_HOSTS": "node-b",
        "BARRED": "(null)",
    }
    slurm = {"SLURM_JOB_ID": 7, "PATH": f"{site.folder}:/usr/bin:/bin"}
    result = site.run("/bin/sh", "-c", recipe, env=lost | slurm | env)
    assert (result.returncode, result.stdout, result.stderr) == (0, calls, "")

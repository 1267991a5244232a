"""What the tests of launchers, frameworks and installs share."""

import os
import shutil

import pytest
from harness import JOBS, torch_python, wait_for
from watching import incidents, verdict_in

ARMED = "FAULT-ARMED"


def torch_of(version):
    known = dict(item.split("=") for item in os.environ.get("TEST_TORCHES", "").split())
    if version not in known:
        pytest.skip(f"no torch {version}; tools/test --full installs it")
    return known[version]


def system_program(name):
    if not (path := shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")):
        pytest.skip(f"no {name}; tools/test --full installs it")
    return path


def torchrun(*flags, script="ddp.py", ranks=1):
    run = [torch_python(), "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    return [*run, *flags, JOBS / script]


def expect_first_failure(site, culprit):
    (folder,) = wait_for(lambda: incidents(site), "an incident", seconds=240)
    (finding,) = verdict_in(folder)["findings"]
    assert (finding["culprits"], finding["where"]["function"]) == ([culprit], "next_batch")
    assert "raised ValueError: bad batch" in finding["summary"]


def expect_absent(site, culprit, ranks, *flags, function="next_batch"):
    """Asks until the others are all seen waiting. No answer on the way may blame one of them."""
    others = [rank for rank in range(ranks) if rank != culprit]

    def settled(answer):
        assert not [f for f in answer["findings"] if set(f["culprits"]) - {culprit}], answer
        return answer["state"] == "hung" and answer["findings"][0]["waiting"] == others

    answer = site.ask_until(settled, "diagnose", "--timeout", "100", *flags)
    (finding,) = answer["findings"]
    assert (finding["kind"], finding["culprits"]) == ("absent", [culprit])
    assert finding["where"]["function"] == function
    assert answer["unanswered"] == []
    return finding

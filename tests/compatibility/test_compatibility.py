"""What was saved by or written for a release. Add fixtures; never change one."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, reasons

HERE = Path(__file__).parent


def holds(new, old):
    """A later release may add keys, and reword what is meant for people."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return isinstance(new, str) if isinstance(old, str) and " " in old else new == old


@pytest.mark.parametrize("release", ["0_1", "0_2"])
def test_the_incident_opens_with_the_same_verdict(site, release):
    folder = HERE / f"incident_{release}"
    verdict = site.ask("analyze", folder, status=1)
    assert holds(verdict, json.loads((folder / "verdict.json").read_text())), verdict
    assert (verdict["state"], verdict["findings"][0]["culprits"]) == ("hung", [2])
    assert site.collector("analyze", folder, "-o", "report.html").returncode == 1
    assert "next_batch" in (site.folder / "report.html").read_text()


def test_the_c_program_builds_and_runs(site):
    # With today's header too, so that a changed declaration is an error.
    header = ROOT / "rank_agent/probe/include/hangscope/hangscope.h"
    library = [f"-L{ROOT}/build/lib", f"-Wl,-rpath,{ROOT}/build/lib", "-lhangscope"]
    source = ["-std=c11", "-Wall", "-Werror", "-include", header, HERE / "program_0_1.c"]
    subprocess.run(["cc", *source, *library, "-o", site.folder / "program"], check=True)
    job = site.start(site.folder / "program").wait_for_output("READY")
    assert site.ask("request", "echo", "word=hello")["groups"][0]["text"] == "> hello"
    assert "nothing to echo" in reasons(site.ask("request", "echo", status=3))[0]
    site.ask_until(lambda verdict: "pause" in str(verdict), "diagnose")
    assert job.finish() == 0

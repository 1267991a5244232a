"""`collector analyze` on the snapshots of tools/record-nccl, against tests/jobs/nccl/truth.json."""

import pytest
from neutral import neutral
from truth import CASES, JOBS, RECORDED, TORCHES

RUNS = {f"{torch}/{name}": (case, torch) for name, case in CASES.items() for torch in TORCHES}


def test_jobs_answers_and_snapshots_belong_together():
    assert {path.name for path in JOBS.glob("*.py")} == {
        "common.py",
        *(case.script for case in CASES.values()),
    }
    assert set(RECORDED.glob("*/*")) == {case.snapshot(torch) for case, torch in RUNS.values()}


@pytest.mark.parametrize("label", RUNS)
def test_a_job_gets_its_answer(site, label):
    case, torch = RUNS[label]
    verdict = site.ask("analyze", case.snapshot(torch), status=(0, 1, 3))
    assert case.errors(verdict) == [], verdict["summary"]


def test_a_cuda_error_that_the_watchdog_raises_is_told_with_its_text(site):
    (finding,) = site.ask("analyze", CASES["cuda_error"].snapshot("2.14"), status=1)["findings"]
    assert (finding["culprits"], "an illegal memory access" in finding["summary"]) == ([3], True)


@pytest.mark.parametrize("name", ["exception_then_destroy", "exception_then_barrier"])
def test_an_exception_in_flight_is_told_with_its_text(site, name):
    verdict = site.ask("analyze", CASES[name].snapshot("2.14"), status=1)
    assert "raised ValueError: the sample is corrupt" in verdict["summary"]


@pytest.mark.parametrize(
    ("recorded", "kept"),
    [
        (f'File "{JOBS}/ddp.py", line 3', 'File "/app/ddp.py", line 3'),
        (
            "/home/me/e/lib/python3.13/site-packages/a.py",
            "/opt/venv/lib/python3.13/site-packages/a.py",
        ),
        ("/home/me/.pyenv/lib/python3.13/queue.py", "/usr/lib/python3.13/queue.py"),
        (
            "frame #1: f() (0x1 in /home/me/libcuda.so.1)",
            "frame #1: f() (0x1 in /opt/other/libcuda.so.1)",
        ),
        ("/dev/shm/ring", "/dev/shm/ring"),
        ("vm:8080 has no nvml, I/O or vmstat", "node-a:8080 has no nvml, I/O or vmstat"),
    ],
)
def test_a_recording_keeps_nothing_of_its_machine(recorded, kept):
    assert neutral({0: [recorded, 1.5]}, "vm") == {0: [kept, 1.5]}

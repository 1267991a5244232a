"""`collector analyze` on the snapshots of tools/record-nccl, against tests/jobs/nccl/truth.json."""

import json

import pytest
from neutral import neutral
from truth import CASES, JOBS, MISJUDGED, RECORDED, TORCHES

RUNS = {f"{torch}/{name}": (case, torch) for name, case in CASES.items() for torch in TORCHES}


def with_expected_failures():
    for label, (case, torch) in RUNS.items():
        reason = case.why_misjudged(torch)
        mark = pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)
        yield pytest.param(label, marks=[mark] if reason else [])


def analyze(site, case, torch):
    result = site.collector("analyze", "--json", case.snapshot(torch))
    if result.returncode not in (0, 1, 3):
        pytest.fail(str(result))  # No entry in misjudged.json excuses this.
    return json.loads(result.stdout)


def test_jobs_answers_and_snapshots_belong_together():
    assert {path.name for path in JOBS.glob("*.py")} == {
        "common.py",
        *(case.script for case in CASES.values()),
    }
    assert set(RECORDED.glob("*/*")) == {case.snapshot(torch) for case, torch in RUNS.values()}
    assert set(MISJUDGED) <= {*RUNS, *CASES}


@pytest.mark.parametrize("label", list(with_expected_failures()))
def test_a_job_gets_its_answer(site, label):
    case, torch = RUNS[label]
    verdict = analyze(site, case, torch)
    assert case.errors(verdict) == [], verdict["summary"]


@pytest.mark.parametrize("label", RUNS)
def test_no_innocent_rank_is_a_culprit(site, label):
    case, torch = RUNS[label]
    verdict = analyze(site, case, torch)
    assert case.innocents_blamed(verdict) == [], verdict["summary"]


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

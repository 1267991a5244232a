"""What the agent reads of a flight recorder from outside, against PyTorch's own dump."""

import os
import pickle
import subprocess
from pathlib import Path

import pytest
from harness import full_only, torch_python
from rig.rigs import RIG_VERSIONS, rig_python

KEYS = ["process_group", "collective_seq_id", "input_sizes", "input_dtypes", "output_sizes"]
TORCHES = dict(pair.split("=") for pair in os.environ.get("TEST_TORCHES", "").split())


def both_dumps(site, backend, **env):
    # Not a multiple of the step, so long and short names take each other's places.
    job = site.torchrun("varied_calls.py", backend, ranks=2, env={"TORCH_FR_BUFFER_SIZE": 13} | env)
    job.wait_for_output("DUMPED", 2)
    site.ask("request", "nccl-trace", "--save", "saved", "--call-sites")
    names = ["saved/nccl_trace_rank_1", "own_1"]
    return [pickle.loads((site.folder / name).read_bytes())["entries"] for name in names]


def described(entries, *keys):
    return [
        [entry["profiling_name"].split(":")[1], *(entry.get(key) for key in [*KEYS, *keys])]
        for entry in entries
    ]


@pytest.mark.parametrize("torch", ["usual", *TORCHES])
def test_gloos_records_and_call_sites_are_those_of_pytorchs_dump(site, monkeypatch, torch):
    if torch in TORCHES:
        monkeypatch.setenv("TORCH_PYTHON", TORCHES[torch])
    ours, theirs = both_dumps(site, "gloo")
    assert len(ours) == 13
    assert described(ours, "frames", "time_created_ns") == described(
        theirs, "frames", "time_created_ns"
    )


@full_only
@pytest.mark.parametrize("version", RIG_VERSIONS)
def test_nccls_records_and_durations_are_those_of_pytorchs_dump(site, monkeypatch, version):
    monkeypatch.setenv("TORCH_PYTHON", rig_python(version))
    ours, theirs = both_dumps(site, "nccl", TORCH_NCCL_ENABLE_TIMING=1, STANDIN_YIELD=1)
    assert len(ours) == 13
    assert described(ours, "frames", "state") == described(theirs, "frames", "state")
    assert [entry["duration_ms"] for entry in ours] == pytest.approx(
        [entry["duration_ms"] for entry in theirs], abs=1e-5
    )


@full_only
def test_a_recorder_that_is_not_found_is_asked_for_its_dump(site):
    where = "import torch; print(open('/proc/self/maps').read())"
    mapped = subprocess.check_output([torch_python(), "-c", where], text=True).split()
    library = Path(next(word for word in mapped if word.endswith("/libtorch_cpu.so")))
    (site.folder / "renamed.so").hardlink_to(library)
    env = {"LD_PRELOAD": site.folder / "renamed.so", "LD_LIBRARY_PATH": library.parent}
    ours, theirs = both_dumps(site, "gloo", **env)
    assert described(ours) == described(theirs)
    assert [entry["frames"] for entry in ours] == [[]] * 13

"""What is seen of waits that leave no record, on the rig."""

import json

import pytest
from harness import JOBS, full_only, reasons
from rig.rigs import rig_python
from truth import CASES, TORCHES

YIELDING = {"STANDIN_YIELD": 1}


@pytest.fixture
def old_backend(monkeypatch):
    monkeypatch.setenv("TORCH_PYTHON", rig_python("2.14"))


@full_only
@pytest.mark.parametrize("waits", ["STANDIN_YIELD", "STANDIN_SLEEP"])
def test_each_way_to_wait_for_the_gpu_is_seen_and_work_is_not(site, old_backend, waits):
    job = site.torchrun("gpu_waits.py", ranks=7, env={waits: 1, "STANDIN_QUEUE_DEPTH": 64})
    job.wait_for_output("READY", 7).wait_for_output("WORKING", 2)

    def waiting(groups):
        return sorted(rank for group in groups for rank in group["waiting_for_gpu"])

    def settled(answer):
        assert not {5, 6} & set(waiting(answer["groups"]))
        return waiting(answer["groups"]) == [0, 1, 2, 3, 4]

    groups = site.ask_until(settled, "request", "stacks", "--all-threads")["groups"]
    (thread,) = [one for group in groups for one in group["threads"] if one["waiting_for_gpu"]]
    assert (thread["thread"], thread["ranks"]) == ("pt_autograd_0", [3])
    assert "waiting for the GPU" in site.collector("request", "stacks").stdout


@full_only
@pytest.mark.parametrize(
    ("call", "setup"),
    [
        ("ddp", {"call": "first_use", "group": "0", "ranks": [0, 1], "needs": [0, 1, 2]}),
        ("subgroup", {"call": "first_use", "group": "1", "ranks": [1], "needs": [1, 2]}),
        ("recv", {"call": "first_use", "group": "0", "ranks": [1], "needs": [1, 2]}),
        (
            "destroy",
            {"call": "destroy_process_group", "group": "0", "ranks": [0, 1], "needs": [0, 1, 2]},
        ),
    ],
)
def test_a_call_without_a_record_says_whom_it_needs(site, old_backend, call, setup):
    site.torchrun("waits_without_records.py", call, ranks=3, env=YIELDING).wait_for_output("READY")
    site.ask_until(lambda answer: answer["setups"] == [setup], "request", "nccl-trace")
    refused = site.ask("request", "dump_nccl_trace_json", status=3)
    assert sorted(reasons(refused)) == setup["ranks"]
    verdict = json.loads(site.collector("diagnose", "--json").stdout)
    culprits = [finding["culprits"] for finding in verdict["findings"]]
    assert culprits == [[2]]


@full_only
def test_pytorchs_own_dump_is_refused_where_it_would_crash(site, old_backend):
    case = CASES["healthy_no_event_cache"]
    job = site.torchrun(JOBS / "nccl" / case.script, ranks=2, env=case.env | YIELDING)
    job.wait_for_output("READY")
    refused = reasons(site.ask("request", "dump_nccl_trace_json", status=3))
    assert ["could crash" in reason for reason in refused.values()] == [True, True]
    (site.folder / "enough").touch()
    assert job.finish() == 0


@pytest.mark.parametrize("torch", TORCHES)
def test_a_rank_in_a_long_kernel_is_said_to_wait_for_its_gpu(site, torch):
    snapshot = CASES["healthy_long_kernel"].snapshot(torch)
    (finding,) = site.ask("analyze", snapshot, status=1)["findings"]
    assert finding["evidence"][0].startswith("it waits for its GPU")

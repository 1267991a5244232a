"""Processes that a bare rank number does not describe."""

import json
import os
import signal

import pytest
from harness import JOBS, free_port, one_line, process_stat, slow, torch_python
from watching import only_incident


def test_status_shows_every_world_and_a_ranks_workers(site):
    job = site.launch(torch_python(), JOBS / "two_worlds.py", site.folder)
    job.wait_for_output("READY", 5)
    status = site.ask("status")
    (small,) = status["other_worlds"]
    assert (status["world_size"], small["world_size"]) == (3, 2)
    assert [rank["rank"] for rank in status["ranks"] + small["ranks"]] == [0, 1, 2, 0, 1]
    (worker,) = status["ranks"][0]["helpers"]
    assert process_stat(worker["pid"])[2] == status["ranks"][0]["pid"]
    (driver,) = status["other_processes"]
    assert process_stat(small["ranks"][0]["pid"])[2] == driver["pid"]
    text = site.run("hangscope", "status").stdout
    assert "2 worlds" in text
    assert str(worker["pid"]) in text


@pytest.mark.parametrize("method", ["fork", slow("spawn")])
def test_a_spawned_rank_that_never_joins_is_named(site, method):
    script = [JOBS / "spawned_late.py", free_port(), method]
    site.launch(torch_python(), *script).wait_for_output("FAULT-ARMED")
    # It is only a suspect while the looks still show the work of its imports.
    verdict = site.ask_until(lambda a: any(one["culprits"] for one in a["findings"]), "diagnose")
    assert verdict["state"] == "hung"
    (finding,) = verdict["findings"]
    assert (finding["kind"], finding["culprits"]) == ("never_joined", [1])
    assert finding["where"]["function"] == "load_index"


def test_a_death_just_after_all_our_helpers_were_killed_gets_its_verdict(site):
    job = site.torchrun("healthy.py", ranks=2, watch=[]).wait_for_output("step 5")
    victim = site.wait_for_ranks(2)[1]["pid"]
    for pid in [*map(job.child, ["broker", "hangscope-agent", "collector"]), victim]:
        os.kill(pid, signal.SIGKILL)
    assert job.finish() == 1
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"]) == ("failed", [1])


def test_hangscope_runs_the_collectors_commands(site):
    site.parked_rank()
    site.wait_for_ranks(1)
    stacks = site.run("hangscope", "request", "stacks", "--timeout", "0.5m", "--json")
    assert json.loads(stacks.stdout)["groups"][0]["frames"][0]["function"] == "parked"
    line = one_line(site.run("hangscope", "status", "--timeout", "2h"))
    assert line.startswith("hangscope: --timeout: '2h' is not a time from 0.01 to 1800 seconds")
    assert "after the command" in one_line(site.run("hangscope", "--broker", "a:1", "status"))


@pytest.mark.parametrize(
    "name",
    [
        "sweep_beside_a_manager",
        *(
            slow(name)
            for name in [
                "parent_joins_late",
                "evaluation_in_a_world_of_one",
                "larger_world_under_a_rank",
                "one_trial_fails_beside_another",
                "most_move_to_a_smaller_world",
            ]
        ),
    ],
)
def test_only_the_real_hang_ends_a_job_whose_worlds_change(site, name):
    script = [JOBS / "changing_worlds.py", name]
    flags = ["--hang-after", "4", "--on-hang", "terminate"]
    job = site.launch(torch_python(), *script, watch=flags, env={"OMP_NUM_THREADS": 1})
    job.wait_for_output("ending the job")
    verdicts = [json.loads(path.read_text()) for path in site.folder.glob("*/*-hung/verdict.json")]
    ((finding,),) = [verdict["findings"] for verdict in verdicts]
    assert (finding["culprits"], finding["where"]["function"]) == ([1], "next_batch"), job.output

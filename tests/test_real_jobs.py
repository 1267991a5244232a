"""The main job, end to end, on real PyTorch."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import harness
import pytest
from harness import JOBS, ROOT, Site, full_only, functions, reasons, torch_python, wait_for


def waiting(trace):
    """Each unfinished collective as (members, entered, missing)."""
    return sorted(
        (group["members"], row["entered"], row["missing"])
        for group in trace["groups"]
        for row in group["collectives"]
        if row["entered"] != row["finished"]
    )


def wait_until_hung(site, expected):
    return site.ask_until(lambda trace: waiting(trace) == expected, "request", "nccl-trace")


MESH_WAITS = [([0, 2], [0], [2]), ([1, 3], [1], [3]), ([2, 3], [3], [2])]


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("mesh")) as site:
        site.job = site.torchrun("transitive_wait.py").wait_for_output("FAULT-ARMED")
        wait_until_hung(site, MESH_WAITS)
        yield site


def test_status_lists_the_ranks_and_not_torchrun(mesh):
    ranks = mesh.ask("status")["ranks"]
    assert [(rank["rank"], rank["joined"]) for rank in ranks] == [(n, True) for n in range(4)]
    for rank in ranks:
        assert f"\0RANK={rank['rank']}\0" in Path(f"/proc/{rank['pid']}/environ").read_text()


def test_stacks_show_the_culprit_alone_and_first(mesh):
    groups = mesh.ask("request", "stacks")["groups"]
    assert [group["ranks"] for group in groups] == [[2], [3], [0, 1]]
    assert functions(groups[0])[:3] == ["wait", "get", "next_batch"]
    frame = groups[0]["frames"][2]
    assert "ready.get()" in Path(frame["file"]).read_text().splitlines()[frame["line"] - 1]
    text = mesh.collector("request", "stacks").stdout
    assert re.search(r"├─ rank 2 \(.+, pid \d+\)\n.* train_step .*\n.* next_batch ", text)
    assert [g["ranks"] for g in mesh.ask("request", "stacks", "--ranks", "0-1")["groups"]] == [
        [0, 1]
    ]


def test_the_table_has_real_members_and_who_is_missing(mesh):
    whole = mesh.ask("request", "nccl-trace")
    assert sorted(group["members"] for group in whole["groups"]) == [[0, 1], [0, 2], [1, 3], [2, 3]]
    active = mesh.ask("request", "nccl-trace", "--only-active")
    assert waiting(active) == MESH_WAITS
    (row,) = next(g["collectives"] for g in active["groups"] if g["members"] == [2, 3])
    assert (row["sequence"], row["operation"]) == (6, "all_reduce")
    assert row["calls"][0]["input_sizes"] == [[8, 4]]
    text = mesh.collector("request", "nccl-trace", "--only-active").stdout
    assert re.search(r"members 2-3\n.*MISSING\n +6 +all_reduce +float32\[8,4\] .* 3 +- +2\n", text)


def test_a_rank_that_was_not_asked_is_not_called_missing(mesh):
    (group,) = mesh.ask("request", "nccl-trace", "--only-active", "--ranks", 0)["groups"]
    assert (group["collectives"][0]["missing"], group["collectives"][0]["unknown"]) == ([], [2])


def test_the_profile_has_four_processes_with_their_frames(mesh):
    mesh.ask("request", "profile", "--duration", 1, "-o", "trace.json.gz")
    events = json.loads(gzip.decompress((mesh.folder / "trace.json.gz").read_bytes()))[
        "traceEvents"
    ]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    stuck_in = ["sync_gradients", "sync_gradients", "next_batch", "reduce_activations"]
    assert len(names) == 4
    for pid, name in names.items():
        rank = int(re.match(r"rank (\d+) ", name)[1])
        (piece,) = [e for e in events if e["pid"] == pid and e["name"] == stuck_in[rank]]
        assert piece["ts"] + piece["dur"] == 1_000_000, "every rank's window ends together"


def test_group_members_survive_the_agent_and_the_broker(mesh):
    for victim in ("hangscope-agent", "broker"):
        pid = mesh.job.child(victim)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda pid=pid: not harness.is_running(pid), "it to die")
        wait_until_hung(mesh, MESH_WAITS)
    assert mesh.job.popen.poll() is None


def test_a_rank_that_holds_the_gil_gives_everything(site):
    site.torchrun("gil_deadlock.py").wait_for_output("FAULT-ARMED")
    assert wait_until_hung(site, [([0, 1, 2, 3], [0, 1, 3], [2])])["unanswered"] == []
    groups = site.ask("request", "stacks")["groups"]
    assert (groups[0]["ranks"], functions(groups[0])[0]) == ([2], "tokenize")


@full_only
def test_a_stopped_rank_gives_its_stack_and_a_reason(site):
    site.torchrun("frozen.py").wait_for_output("FAULT-ARMED")
    wait_until_hung(site, [([0, 1, 2, 3], [0, 1, 3], [])])
    # With this timeout, waiting for the stopped rank would outlast the test's patience.
    trace = site.ask("request", "nccl-trace", "--timeout", 1000, status=3)
    assert reasons(trace) == {2: "the process is stopped, so it cannot give its records"}
    groups = site.ask("request", "stacks")["groups"]
    assert (groups[0]["ranks"], functions(groups[0])[0]) == ([2], "next_batch")

    culprit = site.ask("status")["ranks"][2]
    assert culprit["state"] == "stopped", "reading it must not have resumed it"
    os.kill(culprit["pid"], signal.SIGCONT)
    site.ask_until(lambda trace: not trace["unanswered"], "request", "nccl-trace")


@full_only
def test_dataloader_workers_are_not_ranks(site):
    site.torchrun("stuck_dataloader.py").wait_for_output("FAULT-ARMED")

    def culprit_waits_for_its_worker(answer):
        ranks = [group["ranks"] for group in answer["groups"]]
        return ranks == [[2], [0, 1, 3]] and "next_batch" in functions(answer["groups"][0])

    site.ask_until(culprit_waits_for_its_worker, "request", "stacks")


def test_spawned_ranks_state_their_own_rank_and_a_remade_group_starts_afresh(site):
    site.launch(torch_python(), JOBS / "spawned.py").wait_for_output("READY", 2)
    (group,) = wait_until_hung(site, [([0, 1], [0], [1])])["groups"]
    assert [row["operation"] for row in group["collectives"]] == ["all_reduce"]


def test_a_restarted_rank_is_a_new_incarnation(site):
    job = site.torchrun("never_joined.py", ranks=1, flags=["--max-restarts=1"], env={"CULPRIT": 0})
    job.wait_for_output("FAULT-ARMED")
    (first,) = site.wait_for_ranks(1)
    os.kill(first["pid"], signal.SIGKILL)
    job.wait_for_output("FAULT-ARMED", 2)
    status = site.ask_until(lambda status: status["ranks"][0]["pid"] != first["pid"], "status")
    assert (first["incarnation"], status["ranks"][0]["incarnation"]) == (0, 1)


def test_a_recorder_that_the_user_turned_off_is_named(site):
    job = site.torchrun("healthy.py", ranks=1, env={"TORCH_FR_BUFFER_SIZE": 0})
    job.wait_for_output("step 5")
    site.ask_until(lambda trace: "recorder is off" in reasons(trace)[0], "request", "nccl-trace")


def test_asking_from_start_to_exit_changes_nothing(site):
    alone = site.torchrun("finite.py", 2, ranks=2, env={"HANGSCOPE_DISABLE": 1})
    assert alone.finish() == 0, alone.output
    job = site.torchrun("finite.py", 2, ranks=2)
    answered = 0
    while job.popen.poll() is None:
        answered += "all_reduce" in site.collector("request", "nccl-trace").stdout
        site.collector("request", "stacks")
    assert (job.finish(), job.warnings) == (0, []), job.output
    assert answered > 0
    losses = re.findall("LOSS .*", job.output)
    assert len(losses) == 2
    assert losses == re.findall("LOSS .*", alone.output)


def test_it_all_works_for_a_user_who_is_not_root(monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("the other tests already run without root")
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    can_run = subprocess.run(["sh", "-c", '"$0" -c "import torch"', torch_python()], **nobody)
    if can_run.returncode != 0:
        pytest.skip(f"only root can run {torch_python()}")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for folder in ("build/bin", "build/lib", "tests/jobs"):
            shutil.copytree(ROOT / folder, home / folder)
        os.chown(home, 65534, 65534)
        monkeypatch.setattr(harness, "JOBS", home / "tests/jobs")
        with Site(home, home / "build/bin", **nobody) as site:
            job = site.torchrun("transitive_wait.py").wait_for_output("FAULT-ARMED")
            wait_until_hung(site, MESH_WAITS)
            assert "next_batch" in functions(site.ask("request", "stacks")["groups"][0])
            assert site.ask("request", "profile", "--duration", 0.5)["ranks"] == [0, 1, 2, 3]
            assert (site.key.stat().st_uid, job.warnings) == (65534, [])

"""`hangscope attach`, on jobs that were started without us.

Bare, it looks at every process of the user's. So those tests run in a pid namespace of their own.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import (
    BIN,
    JOBS,
    PARKED,
    children,
    free_port,
    full_only,
    functions,
    one_line,
    reasons,
    slow,
    torch_python,
    wait_for,
)


def attach(site, *arguments, status):
    result = site.run("hangscope", "attach", "--json", *arguments)
    assert result.returncode == status, result
    return json.loads(result.stdout)


def hung(site, name):
    return site.torchrun(f"{name}.py", alone=True).wait_for_output("FAULT-ARMED")


def parked(site, rank, world_size=2, port=1):
    env = {"RANK": rank, "WORLD_SIZE": world_size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    return site.start(sys.executable, "-c", PARKED, env=env).wait_for_output("READY")


def verdict_of(site, job):
    def hung_yet():
        answer = json.loads(site.run("hangscope", "attach", "--json", job.pid).stdout)
        return answer["state"] == "hung" and answer

    return wait_for(hung_yet, "the hang")


@pytest.mark.parametrize(
    ("name", "kind", "function"),
    [
        ("stuck_dataloader", "absent", "next_batch"),
        slow("gil_deadlock", "absent", "tokenize"),
        slow("frozen", "stopped", "next_batch"),
        ("never_joined", "never_joined", "prepare_dataset"),
    ],
)
def test_stacks_alone_name_the_culprit(site, name, kind, function):
    job = hung(site, name)
    answer = verdict_of(site, job)
    (finding,) = answer["findings"]
    assert (finding["kind"], finding["culprits"], finding["waiting"]) == (kind, [2], [0, 1, 3])
    assert finding["where"]["function"] == function
    assert answer["groups"][0]["ranks"] == [2]
    assert "hangscope request" not in finding["next_step"]  # Its agent has left.
    if name == "stuck_dataloader":
        assert [functions(worker)[0] for worker in finding["waits_on"]] == ["read_record"]
    assert job.popen.poll() is None
    assert [path.name for path in site.folder.iterdir() if path.name in ("jobs", ".config")] == []


def test_where_all_wait_stacks_blame_nobody(site):
    (finding,) = verdict_of(site, hung(site, "skipped_collective"))["findings"]
    assert (finding["kind"], finding["culprits"]) == ("stalled", [])
    assert any("rank 2 in log_metrics" in line for line in finding["evidence"])


@full_only
def test_with_a_rank_unseen_there_are_only_suspects(site):
    job = hung(site, "transitive_wait")
    pids = sorted(children(job.pid))[1:]
    result = site.run("hangscope", "attach", "--json", *pids)
    assert "rank 0 of 4 not found here" in result.stderr
    (finding,) = json.loads(result.stdout)["findings"]
    assert (finding["culprits"], finding["suspects"]) == ([], [2])


@full_only
def test_a_job_that_moves_gets_no_finding(site):
    job = hung(site, "straggler")
    answer = attach(site, job.pid, status=3)
    assert (answer["state"], answer["findings"]) == ("unknown", [])


@full_only
def test_a_loop_inside_an_installed_trainer_is_not_taken_for_a_hang(site):
    (site.folder / "site-packages").mkdir()
    shutil.copy(JOBS / "healthy.py", site.folder / "site-packages/trainer.py")
    (site.folder / "train.py").write_text("import trainer; trainer.time.sleep = id; trainer.main()")
    env = {"PYTHONPATH": site.folder / "site-packages"}
    job = site.torchrun(site.folder / "train.py", ranks=2, env=env, alone=True)
    job.wait_for_output("step 5")
    for _ in range(3):
        assert attach(site, job.pid, status=3)["findings"] == []


@full_only
def test_spawned_ranks_are_found_by_their_threads(site):
    job = site.start(torch_python(), JOBS / "spawned.py").wait_for_output("READY", 2)
    result = site.run("hangscope", "attach", job.pid)
    assert "numbered in order" in result.stderr
    assert result.stdout.startswith("2 ranks in 2 distinct stacks")


def bare(site, *rank_variables):
    """Runs a bare attach beside one parked process for each set of variables."""
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this host allows no user namespaces")
    rank = shlex.join([sys.executable, "-c", "import time; print(flush=True); time.sleep(600)"])
    script = "".join(f"read -r < <(exec env {variables} {rank}); " for variables in rank_variables)
    return site.run("/usr/bin/env", *unshare, "bash", "-c", f"{script}{BIN}/hangscope attach; exit")


def test_bare_it_finds_the_only_job(site):
    result = bare(
        site, "RANK=0 WORLD_SIZE=2", "RANK=1 WORLD_SIZE=2", "SLURM_PROCID=0 PMI_JOBID=1", "A=1"
    )
    assert (result.returncode, result.stderr) == (3, "")
    assert result.stdout.startswith("2 ranks in 1 distinct stack")


def test_bare_it_does_not_guess(site):
    assert "looks like a rank" in one_line(bare(site, "A=1"))
    jobs = [f"RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={port}" for port in (1, 2)]
    assert "2 jobs run here; choose `hangscope attach " in one_line(bare(site, *jobs))
    assert "both claim rank 0" in one_line(bare(site, jobs[0], jobs[0]))


def test_a_wrong_pid_is_one_clear_line(site):
    assert "there is no process 4194399" in one_line(site.run("hangscope", "attach", 4194399))
    assert "see `hangscope --help`" in one_line(site.run("hangscope", "attach", "train.py"))


def test_with_a_broker_it_stays_as_the_agent_until_the_ranks_end(site):
    ranks = [parked(site, rank) for rank in range(2)]
    broker = ["--broker", f"127.0.0.1:{free_port()}"]
    agents = [site.start("hangscope", "attach", *broker, rank.pid) for rank in ranks]
    for agent in agents:
        agent.wait_for_output("attached to rank")
    assert "already has an agent" in site.run("hangscope", "attach", *broker, ranks[0].pid).stderr
    os.kill(agents[1].child("hangscope-agent"), signal.SIGKILL)
    site.ask_until(lambda answer: not answer["unanswered"], "request", "stacks")
    assert [group["ranks"] for group in site.ask("request", "stacks")["groups"]] == [[0, 1]]
    assert [rank.finish() for rank in ranks] == [0, 0]
    assert [agent.popen.wait(60) for agent in agents] == [0, 0]


def test_a_refusal_gives_the_state_and_the_remedy(site):
    if os.geteuid() != 0:
        pytest.skip("it takes root to start processes of two users")
    rank = parked(site, 0, world_size=1)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        subprocess.run(["cp", "-rL", BIN, BIN.parent / "lib", name], check=True)
        program = Path(name) / "bin/hangscope"
        result = site.run(program, "attach", "--json", rank.pid, user=65534, cwd=name)
    assert result.returncode == 3
    assert reasons(json.loads(result.stdout))[0] == (
        "its state is 'sleeping', and its memory may not be read, since it belongs to user 0: "
        f"be that user, or run `sudo {program} attach`"
    )


def test_no_thread_is_paused_unless_asked(site):
    code = "print('READY', flush=True)\nwhile True: pass"
    job = site.start(sys.executable, "-c", code, env={"RANK": 0, "WORLD_SIZE": 1})
    job.wait_for_output("READY")

    def times_asleep():
        return Path(f"/proc/{job.pid}/status").read_text().split("\nvoluntary")[1].split()[1]

    before = times_asleep()
    attach(site, job.pid, status=3)
    assert times_asleep() == before
    attach(site, job.pid, "--native", status=3)
    assert times_asleep() != before

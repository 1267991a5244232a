"""The watchdog, left alone with real jobs that hang, slow down or are well."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
from harness import (
    JOBS,
    descendants,
    free_port,
    full_only,
    is_running,
    one_line,
    process_stat,
    slow,
    torch_python,
    wait_for,
)
from watching import incidents, only_incident, verdict_in, wait_for_more_steps, watch

TRUTH = json.loads((JOBS / "truth.json").read_text())["jobs"]
QUICK = {"skipped_collective", "dtype_mismatch", "crashed"}
FAULTY = [
    name if name in QUICK else slow(name)
    for name, truth in TRUTH.items()
    if truth["state"] in ("hung", "failed")
]


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_job_leaves_one_incident_that_analyze_reopens(site, name):
    truth = TRUTH[name]
    job = watch(site, name, "--hang-after", 4)
    state, finding = only_incident(site, job)
    culprits = sorted({"CULPRIT": 2, "3 - CULPRIT": 1}[text] for text in truth["culprits"])
    assert (state, finding["kind"], finding["culprits"]) == (
        truth["state"],
        truth["kind"],
        culprits,
    )
    assert f"hangscope: {state.upper()}" in job.output
    (folder,) = incidents(site)
    assert verdict_in(folder)["findings"][0]["where"]["function"] == truth["function"]
    if truth.get("gloo") != "abort":
        assert job.popen.poll() is None
        job.popen.terminate()
    job.popen.wait(120)
    assert incidents(site) == [folder]
    assert site.ask("analyze", "hangscope-out", status=1) == verdict_in(folder)
    assert finding["summary"] in (folder / "report.txt").read_text()


@full_only
def test_a_hang_outlives_our_own_processes_as_one_incident_and_recovery_is_noted(site):
    job = watch(site, "frozen", "--hang-after", 3)
    only_incident(site, job)
    for victim in ("collector", "broker", "hangscope-agent"):
        pid = job.child(victim)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda pid=pid: not is_running(pid), "it to die")
        for _ in range(2):  # Longer than the watchdog needs for another incident.
            site.ask_until(lambda answer: answer["state"] == "hung", "diagnose")
    os.kill(site.ask("status")["ranks"][2]["pid"], signal.SIGCONT)
    job.wait_for_output("hangscope: the job has recovered")
    assert len(incidents(site)) == 1


def since_start_up(job):
    """On a loaded host, one rank's import is rightly noticed as slow."""
    return [line for line in job.warnings if not re.search("SLOW.* init_process_group", line)]


@full_only
def test_a_straggler_gets_one_notice(site):
    job = watch(site, "straggler").wait_for_output("hangscope: SLOW")
    (notice,) = job.warnings
    assert "Rank 2 " in notice
    assert "In augment" in notice
    assert incidents(site) == []


@full_only
def test_a_long_checkpoint_is_only_slow(site):
    job = watch(site, "healthy_long_checkpoint", "--hang-after", 5, "--on-hang", "terminate")
    job.wait_for_output("step 10")
    (notice,) = since_start_up(job)
    assert notice.startswith("hangscope: SLOW")
    assert "In save_checkpoint" in notice


def test_work_past_the_slow_limit_is_a_hang(site):
    state, finding = only_incident(site, watch(site, "working_child", "--slow-limit", 6))
    assert (state, finding["kind"], finding["culprits"]) == ("hung", "busy", [2])


@full_only
def test_a_slow_import_and_a_slow_compiler_are_no_incident(site):
    job = watch(site, "slow_start", "--hang-after", 3, ranks=2, culprit=1)
    assert job.finish() == 0, job.output
    assert [line for line in job.warnings if not line.startswith("hangscope: SLOW")] == []


@full_only
def test_suspension_and_a_restarted_broker_are_no_incident(site):
    job = watch(site, "healthy", "--hang-after", 2, ranks=2).wait_for_output("step 5")
    ranks = [rank["pid"] for rank in site.wait_for_ranks(2)]
    for suspended in (ranks, [job.pid, *descendants(job.pid)]):
        for pid in suspended:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(6)  # The pause is the test's input.
        for pid in suspended:
            os.kill(pid, signal.SIGCONT)
        wait_for_more_steps(job)
    os.kill(job.child("broker"), signal.SIGKILL)
    wait_for_more_steps(job)
    assert [line for line in since_start_up(job) if "the broker ended" not in line] == []


@full_only
def test_twenty_minutes_on_loaded_cores_are_no_incident(site, loaded_cores):
    job = watch(site, "healthy", "--hang-after", 5).wait_for_output("step 5")
    with pytest.raises(subprocess.TimeoutExpired):
        job.popen.wait(1200)
    assert job.warnings == []


def two_nodes(site, script, *flags):
    """Two launchers with a rank each."""
    meeting = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
        "WORLD_SIZE": 2,
        "CULPRIT": 1,
    }
    broker = ["--broker", f"127.0.0.1:{free_port()}"]
    command = ["hangscope", *broker, *flags, "--", torch_python(), JOBS / script]
    return [site.start(*command, env=meeting | {"RANK": rank}) for rank in range(2)]


@full_only
def test_a_host_lost_while_the_job_moves_is_reported_as_that(site):
    nodes = two_nodes(site, "healthy.py", "--hang-after", 2, "--on-hang", "terminate")
    nodes[0].wait_for_output("step 5")
    agent = nodes[1].child("hangscope-agent")
    os.kill(agent, signal.SIGSTOP)
    wait_for(lambda: any("lost sight of rank 1" in node.output for node in nodes), "the notice")
    wait_for_more_steps(nodes[0])
    os.kill(agent, signal.SIGCONT)
    wait_for(lambda: any("heard again" in node.output for node in nodes), "the notice")
    assert (incidents(site), [node.popen.poll() for node in nodes]) == ([], [None, None])


def test_terminate_saves_the_evidence_runs_the_command_and_ends_every_node(site):
    hook = 'cp "$HANGSCOPE_INCIDENT/verdict.json" seen; echo "$HANGSCOPE_CULPRITS $HANGSCOPE_KIND"'
    flags = ["--hang-after", 3, "--on-hang", "terminate", "--on-incident", hook]
    nodes = two_nodes(site, "frozen.py", *flags, "--output", "my incidents")
    nodes[1].wait_for_output("FAULT-ARMED")
    processes = [pid for node in nodes for pid in descendants(node.pid)]
    assert [node.popen.wait(120) for node in nodes] == [124, 124]
    (folder,) = incidents(site, "my incidents")
    assert json.loads((site.folder / "seen").read_text()) == verdict_in(folder)
    assert "\n1 stopped\n" in "".join(node.output for node in nodes)
    wait_for(lambda: not any(map(is_running, processes)), "everything to end")


@full_only
def test_terminate_lets_a_trainer_under_a_shell_finish_its_handler(site):
    trainer = f"""
import pathlib, runpy, signal, sys, time
def save(*_):
    time.sleep(1)
    pathlib.Path("checkpoint").touch()
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
runpy.run_path({str(JOBS / "never_joined.py")!r}, run_name="__main__")
"""
    (site.folder / "train.py").write_text(trainer)
    script = 'for RANK in 0 1; do RANK=$RANK "$0" train.py & done; wait'
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2, "CULPRIT": 1}
    flags = ["--hang-after", 3, "--on-hang", "terminate"]
    job = site.launch(
        "sh", "-c", script, torch_python(), env=env, broker="127.0.0.1:0", watch=flags
    )
    assert job.popen.wait(120) == 124
    assert (site.folder / "checkpoint").exists()


@full_only
def test_a_full_disk_costs_one_warning_and_a_stuck_command_is_killed(site):
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this host allows no user namespaces")
    watch(site, "skipped_collective", "--no-watchdog").wait_for_output("FAULT-ARMED")
    (site.folder / "full").mkdir()
    mount = 'mount -t tmpfs -o size=4k none full && head -c 4096 /dev/zero >full/x && exec "$@"'
    flags = ["-o", "full", "--every", 1, "--on-incident", "echo $$ >pid; exec sleep 600"]
    command = [site.programs / "collector", "watch", *flags, "--on-incident-timeout", 1]
    watcher = site.start("/usr/bin/env", *unshare, "sh", "-c", mount, "sh", *command)
    watcher.wait_for_output("was killed after 1 s")
    assert "hangscope: HUNG" in watcher.output
    assert watcher.output.count("No space left on device") == 1
    assert process_stat(int((site.folder / "pid").read_text())) is None


@full_only
def test_snapshots_on_demand_and_on_a_timer(site):
    watch(site, "healthy", "--every", 1, ranks=2).wait_for_output("step 5")
    seen = set()

    def many_were_taken():
        seen.update(incidents(site, "hangscope-out/snapshots"))
        return len(seen) >= 9

    wait_for(many_were_taken, "nine snapshots")
    wait_for(lambda: len(incidents(site, "hangscope-out/snapshots")) == 5, "the last five")
    assert incidents(site) == []
    assert "snapshots: name one" in one_line(site.collector("analyze", "hangscope-out/snapshots"))

    live = site.ask("diagnose", "--save", "now/")
    assert site.ask("analyze", "now") == site.ask("analyze", "now/verdict.json") == live
    assert "is not empty" in one_line(site.collector("diagnose", "--save", "now"))
    whole = (site.folder / "now/snapshot.hangscope").read_bytes()
    for content, message in (
        (whole[:-9], "cut off"),
        (whole.replace(b" 2\n", b" 3\n", 1), "format 3"),
    ):
        (site.folder / "mailed.bin").write_bytes(content)
        assert message in one_line(site.collector("analyze", "mailed.bin"))


@pytest.mark.parametrize(
    "flags", [["--hang-after", "soon"], ["--on-hang", "kill"], ["--output", ""]]
)
def test_a_bad_flag_is_refused_before_the_job_starts(site, flags):
    assert flags[0] in one_line(site.run("hangscope", *flags, "--", "touch", "started"))
    assert not (site.folder / "started").exists()

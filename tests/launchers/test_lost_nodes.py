"""Nodes freeze, die, come back and are cut off. They are network namespaces."""

import os
import re
import signal

from harness import JOBS, full_only, torch_python, wait_for
from launching import ARMED
from watching import incidents, verdict_in

TERMINATE = ["--on-hang", "terminate", "--hang-after", "5s"]


def train(hosts, flags=TERMINATE, broker=None):
    """A healthy job with a rank on each host."""
    env = {
        "WORLD_SIZE": len(hosts),
        "MASTER_ADDR": "node-a",
        "MASTER_PORT": 29500,
        "HOW": "healthy",
    }
    command = [torch_python(), JOBS / "ddp.py"]
    jobs = [
        host.launch(*command, watch=flags, broker=broker, env=env | {"RANK": rank})
        for rank, host in enumerate(hosts)
    ]
    wait_for(lambda: any(ARMED in job.output for job in jobs), "training", seconds=240)
    hosts[0].ask_until(lambda verdict: verdict["state"] == "healthy", "diagnose")
    return jobs


def brokers_of(hosts):
    return {host.ask_until(bool, "status")["broker"] for host in hosts}


@full_only
def test_one_other_node_names_a_frozen_first_node_and_ends_the_job(three_hosts):
    a, *others = three_hosts
    hook = ["--on-incident", "echo hosts=$HANGSCOPE_CULPRIT_HOSTS >&2"]
    _, *jobs = train(three_hosts, TERMINATE + hook)
    a.namespaces.signal_all(signal.SIGSTOP)
    a.namespaces.shell("ip link set eth1 down; ip link set eth2 down")
    assert [job.finish() for job in jobs] == [124, 124]
    (folder,) = [folder for host in others for folder in incidents(host)]
    (finding,) = verdict_in(folder)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("silent", [0])
    assert "".join(job.output for job in jobs).count("hosts=node-a\n") == 1


@full_only
def test_a_split_network_leaves_a_moving_job_alone_and_heals(three_hosts):
    a, *others = three_hosts
    home = "10.2.0.1:26500"  # The job's own traffic is on eth1.
    jobs = train(three_hosts, broker=home)
    a.namespaces.shell("ip link set eth2 down")
    wait_for(lambda: home not in brokers_of(others), "a standby to take over", seconds=120)
    others[0].ask_until(lambda status: re.search(r"[3-9]\d s", str(status["unanswered"])), "status")
    a.namespaces.shell("ip link set eth2 up")
    a.wait_for_ranks(3)
    assert brokers_of(three_hosts) == {home}
    assert [job.popen.poll() for job in jobs] == [None] * 3
    assert [incidents(host) for host in three_hosts] == [[], [], []]


@full_only
def test_a_transfer_over_a_slow_link_is_not_ended(hosts):
    a, _ = hosts
    a.namespaces.shell("tc qdisc add dev eth1 root tbf rate 16mbit burst 128kb latency 50ms")
    env = {"WORLD_SIZE": 2, "MASTER_ADDR": "node-a", "MASTER_PORT": 29500, "CULPRIT": 0}
    command = [torch_python(), JOBS / "long_task.py", "large_broadcast"]
    jobs = [
        host.launch(*command, watch=TERMINATE, env=env | {"RANK": host.number - 1})
        for host in hosts
    ]
    jobs[0].wait_for_output("is still moving data")
    assert [job.finish() for job in jobs] == [0, 0]
    assert incidents(a) == []


@full_only
def test_a_node_left_from_the_run_before_has_no_say_in_the_next(three_hosts):
    a, old, spare = three_hosts
    _, leftover = train([a, old], flags=[])
    old.namespaces.signal_all(signal.SIGSTOP)
    a.namespaces.signal_all(signal.SIGKILL)
    train([a, spare])
    # Its rank stays as it is, as it would in a collective that never returns.
    for pid, name in old.namespaces.processes().items():
        if not name.startswith("python"):
            os.kill(pid, signal.SIGCONT)
    leftover.wait_for_output("left from the run before")
    assert [rank["host"] for rank in a.wait_for_ranks(2)] == ["node-a", "node-c"]
    assert incidents(a) == []


@full_only
def test_the_others_are_still_watched_when_the_first_node_has_finished(hosts):
    a, b = hosts
    command = [torch_python(), JOBS / "first_node_leaves.py"]
    env = {"WORLD_SIZE": 2, "MASTER_ADDR": "node-a", "MASTER_PORT": 29500}
    first, second = (
        host.launch(*command, watch=[], env=env | {"RANK": host.number - 1}) for host in hosts
    )
    assert first.wait_for_output("TRAINED").finish() == 0
    b.ask_until(lambda status: status["broker"] == "10.1.0.2:26500" and status["ranks"], "status")
    assert "first_node_leaves.py" in b.collector("request", "stacks", "--ranks", "1").stdout
    assert second.finish() == 0
    assert (first.warnings, second.warnings, incidents(a), incidents(b)) == ([], [], [], [])

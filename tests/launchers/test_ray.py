"""PyPI's Ray, each time in a network namespace and a home folder of its own."""

import json
import re
import tempfile

import pytest
from harness import BIN, JOBS, full_only, packages_of, torch_python, wait_for
from hosts import several_hosts
from watching import incidents, only_incident

pytestmark = full_only
CLUSTER = "10.1.0.1:6379"
ROLLOUTS = JOBS / "ray_rollouts.py"


@pytest.fixture
def host(tmp_path):
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as short, several_hosts(tmp_path, 1) as (host,):
        host.env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": short, "PYTHONUNBUFFERED": "1"}
        host.env["PYTHONPATH"] += f":{packages_of('ray')}"
        yield host


def start_cluster(host, *launcher):
    small = ["--num-cpus=1", "--object-store-memory=80000000", "--include-dashboard=false"]
    ray = [torch_python(), packages_of("ray") / "bin/ray"]
    host.run(*ray, "get-auth-token", "--generate", check=True)
    start = ["start", "--head", "--block", "--node-ip-address=10.1.0.1", *small]
    return host.start(*launcher, *ray, *start).wait_for_output("--block")


def test_a_stuck_actor_is_named_through_the_driver(host):
    job = host.launch(torch_python(), ROLLOUTS, env={"HOW": "stuck"}, watch=["--hang-after", 5])
    state, finding = only_incident(host, job)
    (actor,) = finding["processes"]
    pids = json.loads(re.search(r"^generator (.*)", job.output, re.MULTILINE)[1])
    assert (state, actor["blame"], actor["pid"]) == ("hung", "culprit", pids[1])
    assert (actor["world"], actor["rank"], actor["name"]) == ("Generator", 1, "generator-1")
    assert (finding["culprits"], finding["where"]["function"]) == ([], "run_tool")
    assert finding["waits_on"] == []
    chain = {link["who"]: link["for_whom"] for link in finding["chain"]}
    assert chain["ranks 0-1 of Trainer"] == "driver ray_rollouts.py"
    assert [part["role"] for part in host.ask("status")["parts"]] == ["driver"]


def test_worlds_that_take_turns_raise_nothing(host):
    flags = ["--hang-after", 3, "--on-hang", "terminate"]
    job = host.launch(torch_python(), ROLLOUTS, env={"TURN": 9, "STEPS": 2}, watch=flags)
    job.wait_for_output("step 1")
    assert (job.finish(), job.warnings, incidents(host)) == (0, [], [])


@pytest.mark.parametrize(("culprit", "env"), [(1, {}), (1, {"REPORT": 1}), (-1, {"REPORT": 1})])
def test_ray_train(host, culprit, env):
    env = env | {"CULPRIT": culprit}
    job = host.launch(torch_python(), JOBS / "ray_train.py", env=env, watch=["--hang-after", 15])
    if culprit < 0:
        wait_for(lambda: job.popen.poll() is not None, "the job's end", seconds=240)
        assert (job.finish(), incidents(host)) == (0, [])
    else:
        _, finding = only_incident(host, job)
        assert (finding["culprits"], finding["where"]["function"]) == ([1], "next_batch")


def test_one_jobs_hang_ends_no_other_on_the_cluster(host):
    flags = ["--hang-after", 5, "--on-hang", "terminate"]
    node = start_cluster(host, BIN / "hangscope", *flags, "--")
    healthy = host.start(torch_python(), ROLLOUTS, CLUSTER).wait_for_output("step 1")
    hung = host.start(torch_python(), ROLLOUTS, CLUSTER, env={"HOW": "stuck"})
    _, finding = only_incident(host, node)
    pids = json.loads(re.search(r"^generator (.*)", hung.output, re.MULTILINE)[1])
    assert [one["pid"] for one in finding["processes"]] == [pids[1]]
    assert hung.finish() != 0
    steps = healthy.output.count("step ")
    healthy.wait_for_output("step ", steps + 30)
    assert (node.popen.poll(), len(incidents(host))) == (None, 1)


def test_a_driver_on_an_unwatched_cluster_says_so(host):
    start_cluster(host, "/usr/bin/env")
    job = host.launch(torch_python(), ROLLOUTS, CLUSTER, watch=[])
    job.wait_for_output("`hangscope -- ray start --block")

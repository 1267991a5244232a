"""Jobs on two hosts, which are network namespaces."""

import re
import shlex
import sys

import pytest
from harness import PARKED, full_only, one_line, torch_python, wait_for
from launching import ARMED, expect_absent, torchrun
from watching import incidents, only_incident


def static(node, address="node-a", port=29500, **job):
    meeting = [f"--master-addr={address}", f"--master-port={port}"]
    return torchrun("--nnodes=2", f"--node-rank={node}", *meeting, **job)


def elastic(endpoint="node-a:29400", job_id="job"):
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}", f"--rdzv-id={job_id}"]
    return torchrun("--nnodes=2", *meeting)


def launch(host, command, **env):
    return host.launch(*command, watch=[], env=env)


def park(host, address):
    """A rank that needs no torch, placed by the variables that most launchers set."""
    env = {"RANK": host.number - 1, "WORLD_SIZE": 2, "MASTER_ADDR": address}
    return host.launch(sys.executable, "-c", PARKED, env=env).wait_for_output("READY")


def hosts_of(site, *flags):
    return [rank["host"] for rank in site.wait_for_ranks(2, *flags)]


def test_a_hang_on_the_second_node_is_reported_on_the_first(hosts):
    a, b = hosts
    # As Debian has it, and the second node is the first to start.
    a.set_names("127.0.1.1 node-a\n10.1.0.2 node-b\n")
    second = launch(b, static(1))
    second.child("hangscope-agent")
    first = launch(a, static(0))
    second.wait_for_output(ARMED)
    assert "(node-b, pid" in expect_absent(b, 1, 2)["summary"]
    state, finding = only_incident(a, first)
    assert (state, finding["culprits"], finding["waiting"]) == ("hung", [1], [0])
    assert (incidents(b), second.warnings) == ([], [])


@full_only
@pytest.mark.parametrize(
    ("commands", "order"),
    [
        pytest.param(lambda node: static(node, "10.1.0.1"), 1, id="static"),
        pytest.param(lambda node: elastic(), 1, id="c10d"),
        pytest.param(lambda node: elastic(), -1, id="c10d, second node first"),
        pytest.param(lambda node: static(node, "fd01::1"), 1, id="static, IPv6"),
        pytest.param(lambda node: elastic("[fd01::1]:29400"), -1, id="c10d, IPv6"),
        pytest.param(lambda node: static(node, f"10.{node + 1}.0.1"), 1, id="two interfaces"),
        pytest.param(lambda node: static(node, ["localhost", "node-a"][node]), -1, id="localhost"),
    ],
)
def test_torchruns_rendezvous(hosts, commands, order):
    jobs = []
    for host in hosts:
        host.add_ipv6()
    for host in hosts[::order]:
        # Elastic rendezvous finds its own host by name.
        host.set_names("10.1.0.1 node-a\n10.1.0.2 node-b\nfd01::1 node-a\nfd01::2 node-b\n")
        jobs.append(launch(host, commands(host.number - 1)))
        jobs[-1].child("hangscope-agent")
    wait_for(lambda: any(ARMED in job.output for job in jobs), "the fault", seconds=240)
    for host in hosts:
        expect_absent(host, 1, 2)
    assert sorted(hosts_of(hosts[1])) == ["node-a", "node-b"]


@full_only
def test_an_address_inside_a_script_is_learnt_from_the_ranks(hosts):
    scripts = [shlex.join(map(str, static(node))) for node in (0, 1)]
    jobs = [launch(host, ["sh", "-c", scripts[host.number - 1]]) for host in hosts]
    jobs[1].wait_for_output(ARMED)
    assert hosts_of(hosts[1]) == ["node-a", "node-b"]
    expect_absent(hosts[1], 1, 2)
    assert [job.warnings for job in jobs] == [[], []]


@full_only
def test_the_host_of_the_rendezvous_need_not_run_a_launcher(three_hosts):
    *nodes, c = three_hosts
    serve = "import sys, torch.distributed as d; s = d.TCPStore('node-c', 29400, is_master=True)"
    c.start(torch_python(), "-c", serve + "; print('READY', flush=True); sys.stdin.read()")
    c.processes[-1].wait_for_output("READY")
    jobs = [launch(host, elastic("node-c:29400")) for host in nodes]
    wait_for(lambda: any(ARMED in job.output for job in jobs), "the fault", seconds=240)
    for host in nodes:
        expect_absent(host, 1, 2)


def test_a_name_is_reached_by_whichever_of_its_addresses_works(hosts):
    a, b = hosts
    b.set_names("fd09::1 node-a\n10.9.0.1 node-a\n10.2.0.1 node-a\n")
    park(b, "node-a").child("hangscope-agent")
    park(a, "node-a")
    assert hosts_of(b) == ["node-a", "node-b"]


def test_a_name_may_come_to_resolve_only_later(hosts):
    for host in hosts:
        host.set_names("")
        park(host, "first").child("hangscope-agent")
    for host in hosts:
        host.add_ipv6()
        host.set_names("fd01::1 first\n")
    assert hosts_of(hosts[1]) == ["node-a", "node-b"]


@pytest.mark.parametrize("trouble", ["cannot read the key", "does not accept the key"])
def test_a_node_without_the_key_is_given_the_command_that_fetches_it(hosts, trouble):
    a, b = hosts
    b.keep_own_home()
    if "accept" in trouble:
        assert b.run("hangscope", "keygen").returncode == 0
    park(a, "node-a")
    second = park(b, "node-a").wait_for_output(trouble)
    (warning,) = second.warnings
    remedy = re.search(r"; on node-b, run: (.*)", warning)[1]
    assert remedy == f"mkdir -p {a.key.parent} && scp -p node-a:{a.key} {a.key}"
    assert one_line(b.collector("status")).endswith(remedy)
    # The hosts run no sshd, so a stand-in does what scp would.
    enter = " ".join(a.namespaces.enter)
    b.namespaces.shell(f'scp() {{ {enter} cat "${{2#node-a:}}" >"$3"; }}; {remedy}')
    assert hosts_of(b) == ["node-a", "node-b"]


@full_only
def test_two_jobs_on_the_same_hosts_stay_apart(hosts):
    culprits = {29500: 0, 29501: 1}
    jobs = {
        port: [launch(h, static(h.number - 1, port=port), CULPRIT=culprit) for h in hosts]
        for port, culprit in culprits.items()
    }
    for port, culprit in culprits.items():
        jobs[port][culprit].wait_for_output(ARMED)
    offered = re.findall(r"--broker (\S+)", one_line(hosts[1].collector("diagnose")))
    assert offered == ["node-a:26500", "node-a:26501"]
    for broker, culprit in zip(offered, culprits.values(), strict=True):
        expect_absent(hosts[1], culprit, 2, "--broker", broker)


@full_only
def test_two_jobs_that_share_a_rendezvous_store_are_both_watched(hosts):
    def run(job_id, culprit):
        jobs = [launch(host, elastic(job_id=job_id), CULPRIT=culprit) for host in hosts]
        wait_for(lambda: any(ARMED in job.output for job in jobs), "the fault", seconds=240)
        return jobs

    run("one", 0)
    others = run("other", 1)

    def second_broker():
        offered = re.findall(r"--broker (\S+)", hosts[1].collector("diagnose").stderr)
        return set(offered) - {"node-a:26400"}

    (broker,) = wait_for(second_broker, "the second job's own broker")
    expect_absent(hosts[1], 1, 2, "--broker", broker)
    assert [job.warnings for job in others] == [[], []]
    expect_absent(hosts[1], 0, 2, "--broker", "node-a:26400")


@full_only
@pytest.mark.parametrize("culprit", [0, 1])
def test_the_first_node_names_the_first_failure_before_it_goes(hosts, culprit):
    jobs = [
        launch(host, static(host.number - 1, script="failing.py"), HOW="raise", CULPRIT=culprit)
        for host in hosts
    ]
    state, finding = only_incident(hosts[0], jobs[0])
    assert (state, finding["culprits"]) == ("failed", [culprit])
    assert finding["where"]["function"] == "load_shard"
    assert [job.finish() for job in jobs] == [1, 1]


@full_only
def test_a_hung_job_is_ended_on_every_node(hosts):
    flags = ["--on-hang", "terminate"]
    jobs = [host.launch(*static(host.number - 1), watch=flags) for host in hosts]
    jobs[0].wait_for_output("ending the job")
    assert [job.finish() for job in jobs] == [124, 124]


@full_only
def test_a_broken_path_to_the_broker_blames_nobody_and_heals(hosts):
    a, b = hosts
    flags = ["--hang-after", "5"]
    # The job's own traffic is on eth1.
    jobs = [
        host.launch(
            *static(host.number - 1), broker="10.2.0.1:26500", watch=flags, env={"HOW": "healthy"}
        )
        for host in hosts
    ]
    jobs[1].wait_for_output(ARMED)
    a.wait_for_ranks(2)
    b.namespaces.shell("ip link set eth2 down")
    a.ask_until(lambda status: re.search(r"for [2-9]\d s", str(status["unanswered"])), "status")
    assert [f for f in a.ask("diagnose", status=3)["findings"] if f["culprits"]] == []
    b.namespaces.shell("ip link set eth2 up")
    assert hosts_of(a) == ["node-a", "node-b"]
    assert incidents(a) == []


@full_only
def test_a_broker_elsewhere_outlasts_the_first_node(hosts):
    a, b = hosts
    broker = b.broker("node-b:26500").address
    first, _ = (host.parked_rank(host.number - 1, 2, broker) for host in hosts)
    assert hosts_of(a) == ["node-a", "node-b"]
    assert first.finish() == 0
    assert "parked" in b.collector("request", "stacks", "--ranks", "1").stdout

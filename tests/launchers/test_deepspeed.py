"""`deepspeed --hostfile` through pdsh, with a stand-in for ssh that enters a host's namespaces."""

import pytest
from harness import JOBS, full_only, packages_of, torch_python
from launching import system_program
from watching import only_incident

pytestmark = full_only


def install_ssh(hosts):
    """As a login does, it starts from a bare environment."""
    folder = hosts[0].folder / "bin"
    folder.mkdir()
    cases = "".join(
        f"{host.name}) exec {' '.join(host.namespaces.enter)} env -i "
        + " ".join(f"{name}={value}" for name, value in host.env.items() if name != "PYTHONPATH")
        + ' sh -c "$*" ;;\n'
        for host in hosts
    )
    script = 'until [ "${1#node-}" != "$1" ]; do shift; done\nhost=$1\nshift\n'
    (folder / "ssh").write_text(f'#!/bin/sh\n{script}case "$host" in\n{cases}esac\n')
    (folder / "ssh").chmod(0o755)
    return folder


@pytest.mark.parametrize("started_on", [0, 2], ids=["first host", "login host"])
def test_the_launcher_follows_the_ranks_to_their_hosts(three_hosts, started_on):
    system_program("pdsh")
    packages = packages_of("deepspeed")
    for host in three_hosts:
        host.env["DS_ACCELERATOR"] = "cpu"
    head = three_hosts[started_on]
    (head.folder / "hostfile").write_text("node-a slots=1\nnode-b slots=1\n")
    env = {
        "PATH": f"{install_ssh(three_hosts)}:{head.env['PATH']}",
        "PYTHONPATH": f"{packages}:{packages_of('ray')}",
    }
    deepspeed = [torch_python(), packages / "bin/deepspeed", "--hostfile=hostfile"]
    command = [*deepspeed, "--master_addr=node-a", "--no_local_rank", JOBS / "ddp.py"]
    job = head.launch(*command, env=env, watch=["--hang-after", 5])
    _, finding = only_incident(head, job)
    assert [(one["rank"], one["host"]) for one in finding["processes"]] == [(1, "node-b")]
    assert job.output.count("HUNG") == 1
    assert len(head.ask("status")["ranks"]) == 2

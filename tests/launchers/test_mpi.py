"""Open MPI's mpirun, around the launcher and inside it."""

import pytest
from harness import BIN, JOBS, free_port, full_only, torch_python
from launching import ARMED, expect_absent, expect_first_failure, system_program

pytestmark = full_only


def mpirun(ranks):
    flags = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    return [system_program("mpirun"), *flags, "-n", ranks]


def across(hosts):
    """Flags for both hosts, with a stand-in for ssh that enters the second's namespaces."""
    shell = hosts[0].folder / "remote-shell"
    shell.write_text(f'#!/bin/sh\nshift\nexec {" ".join(hosts[1].namespaces.enter)} sh -c "$*"\n')
    shell.chmod(0o755)
    return [*mpirun(2), "--host", "node-a,node-b", "--mca", "plm_rsh_agent", shell]


@pytest.mark.parametrize("outermost", ["mpirun", "hangscope"])
def test_one_host(site, outermost):
    # Left alone, mpirun listens on every interface.
    starter = [*mpirun(3), "--mca", "oob_tcp_if_include", "lo"]
    launcher = [BIN / "hangscope", "--"]
    words = starter + launcher if outermost == "mpirun" else launcher + starter
    env = {"MEETING": f"tcp://127.0.0.1:{free_port()}"}
    job = site.start(*words, torch_python(), JOBS / "ddp.py", env=env).wait_for_output(ARMED)
    expect_absent(site, 1, 3)
    job.wait_for_output("hangscope: the evidence is in")
    assert job.output.count("HUNG") == 1


@pytest.mark.parametrize("flags", [["--broker", "node-a:26500"], []], ids=["named", "learnt"])
def test_two_hosts(hosts, flags):
    launcher = [BIN / "hangscope", *flags, "--"]
    command = [*across(hosts), *launcher, torch_python(), JOBS / "ddp.py"]
    hosts[0].start(*command, env={"MEETING": "tcp://node-a:29500"}).wait_for_output(ARMED)
    assert "(node-b, pid" in expect_absent(hosts[0], 1, 2)["summary"]


@pytest.mark.parametrize("how", ["healthy", "raise"])
def test_a_job_that_ends(hosts, how):
    launcher = [BIN / "hangscope", "--broker", "node-a:26500", "--"]
    command = [*across(hosts), *launcher, torch_python(), JOBS / "ddp.py"]
    env = {"MEETING": "tcp://node-a:29500", "HOW": how, "STEPS": 100}
    job = hosts[0].start(*command, env=env).wait_for_output(ARMED)
    if how == "healthy":
        assert (job.finish(), job.warnings) == (0, [])
    else:
        assert job.finish() == 1
        expect_first_failure(hosts[0], 1)

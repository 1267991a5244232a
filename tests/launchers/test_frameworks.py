"""A hang under each framework and kind of parallelism, on each version of PyTorch."""

import pytest
from harness import JOBS, free_port, full_only
from launching import ARMED, expect_absent, expect_first_failure, torch_of

pytestmark = full_only
each_torch = pytest.mark.parametrize("version", ["2.8", "2.10", "2.14", "newest"])
KINDS = ["fully_shard", "FullyShardedDataParallel", "ScheduleGPipe", "Schedule1F1B"]
ACCELERATE = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]


@each_torch
def test_ddp_under_mp_spawn(site, version):
    env = {"MEETING": f"tcp://127.0.0.1:{free_port()}"}
    site.launch(torch_of(version), JOBS / "ddp.py", 3, env=env, watch=[]).wait_for_output(ARMED)
    expect_absent(site, 1, 3)


@each_torch
@pytest.mark.parametrize("kind", KINDS)
def test_parallelism_under_torchrun(site, monkeypatch, version, kind):
    monkeypatch.setenv("TORCH_PYTHON", torch_of(version))
    site.torchrun("parallelism.py", kind, ranks=3, watch=[]).wait_for_output(ARMED)
    expect_absent(site, 1, 3)


# --multi_gpu makes Accelerate start several processes, which the script then keeps on the CPU.
def test_accelerate(site):
    command = [*ACCELERATE, f"--main_process_port={free_port()}", JOBS / "with_accelerate.py"]
    site.launch(torch_of("newest"), *command, watch=[]).wait_for_output(ARMED)
    expect_absent(site, 1, 2)


def test_accelerate_on_two_nodes(hosts):
    meeting = ["--num_machines=2", "--main_process_ip", "node-a", "--main_process_port", 29500]
    for node, host in enumerate(hosts):
        command = [*ACCELERATE, *meeting, f"--machine_rank={node}", JOBS / "with_accelerate.py"]
        job = host.launch(torch_of("newest"), *command, watch=[])
    job.wait_for_output(ARMED)
    expect_absent(hosts[0], 1, 2)


@pytest.mark.parametrize("culprit", [0, 1])
def test_lightning(site, culprit):
    command = [torch_of("newest"), JOBS / "with_lightning.py", 1, 2]
    site.launch(*command, env={"CULPRIT": culprit}, watch=[]).wait_for_output(ARMED)
    expect_absent(site, culprit, 2)


def test_lightning_on_two_nodes(hosts):
    meeting = {"MASTER_ADDR": "node-a", "MASTER_PORT": 29500, "CULPRIT": 3}
    for node, host in enumerate(hosts):
        command = [torch_of("newest"), JOBS / "with_lightning.py", 2, 2]
        job = host.launch(*command, env=meeting | {"NODE_RANK": node}, watch=[])
    job.wait_for_output(ARMED)
    expect_absent(hosts[0], 3, 4)


@pytest.mark.parametrize("how", ["healthy", "raise"])
@pytest.mark.parametrize("framework", ["mp.spawn", "Accelerate", "Lightning"])
def test_a_job_that_ends(site, framework, how):
    port = free_port()
    command = {
        "mp.spawn": [JOBS / "ddp.py", 2],
        "Accelerate": [*ACCELERATE, f"--main_process_port={port}", JOBS / "with_accelerate.py"],
        "Lightning": [JOBS / "with_lightning.py", 1, 2],
    }[framework]
    env = {"HOW": how, "STEPS": 100, "MEETING": f"tcp://127.0.0.1:{port}"}
    job = site.launch(torch_of("newest"), *command, env=env, watch=[]).wait_for_output(ARMED)
    if how == "healthy":
        assert (job.finish(), job.warnings) == (0, [])
    else:
        assert job.finish() != 0
        expect_first_failure(site, 1)

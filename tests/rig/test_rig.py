"""PyTorch's NCCL backend runs on the rig, and harm shows there."""

import signal
from pathlib import Path

import pytest
from harness import free_port, full_only
from rig.rigs import RIG_VERSIONS, rig_python

pytestmark = full_only
on_each_rig = pytest.mark.parametrize("version", RIG_VERSIONS)
JOBS = Path(__file__).parent / "jobs"
QUIET = {"STANDIN_YIELD": 1}


def torchrun(version, ranks, script, *arguments):
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run = [rig_python(version), "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    return [*run, *meeting, JOBS / script, *arguments]


def harm(site, version, *arguments, **env):
    env |= {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    return site.run(rig_python(version), JOBS / "harms.py", *arguments, env=env)


@on_each_rig
@pytest.mark.parametrize(
    "switches", [{}, {"STANDIN_SLEEP": 1, "STANDIN_DRIVER_LOCK": 1, "STANDIN_QUEUE_DEPTH": 2}]
)
def test_all_that_it_models_works_whatever_the_library_path_holds(site, version, switches):
    for name in "libcuda.so.1", "libcudart.so.13", "libnccl.so.2":
        (site.folder / name).write_text("not a library")
    env = {"LD_LIBRARY_PATH": site.folder} | switches
    result = site.run(*torchrun(version, 3, "features.py"), env=env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("graphs done") == 3
    assert "is a stub" not in result.stderr


@on_each_rig
def test_a_timeout_ends_the_job(site, version):
    env = QUIET | {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 100}
    result = site.run(*torchrun(version, 2, "absent.py", "timeout"), env=env)
    assert "SIGABRT" in result.stderr
    assert "Operation timed out" in result.stderr or "operation timeout" in result.stderr


@on_each_rig
def test_an_abort_ends_the_kernel(site, version):
    job = site.start(*torchrun(version, 2, "absent.py", "abort"), env=QUIET)
    assert "is a stub" not in job.wait_for_output("WOKE").output


@on_each_rig
def test_another_threads_query_breaks_a_global_capture_only(site, version):
    assert "invalidated the capture" in harm(site, version, "query_during_capture", "global").stderr
    assert "UNHARMED" in harm(site, version, "query_during_capture", "thread_local").stdout


@pytest.mark.parametrize(("cache", "status"), [(0, -signal.SIGSEGV), (1, 0)])
def test_pytorchs_own_dump_crashes_with_blocking_waits_and_no_event_cache(site, cache, status):
    result = harm(
        site, "2.14", "dump", TORCH_NCCL_BLOCKING_WAIT=1, TORCH_NCCL_CUDA_EVENT_CACHE=cache
    )
    assert "DUMPING" in result.stdout
    assert result.returncode == status


@on_each_rig
def test_the_plugin_tells_a_finished_kernel_from_one_that_waits(site, version):
    # Without PyTorch's recorder, all that is known comes from the plugin.
    env = QUIET | {"TORCH_FR_BUFFER_SIZE": 0, "HANGSCOPE_NCCL_KERNELS": 1}
    command = torchrun(version, 2, "absent.py", "wait")
    site.launch(*command, watch=["--nccl", "--no-watchdog"], env=env).wait_for_output("LAUNCHED")

    def with_both(answer):
        groups = [group for group in answer["groups"] if len(group["collectives"]) == 2]
        return [group for group in groups if group["collectives"][0]["finished"] == [0, 1]]

    (group,) = with_both(site.ask_until(with_both, "request", "nccl-trace"))
    first, second = group["collectives"]
    assert group["ends_confirmed"]
    assert first["calls"][0]["algorithm"] == "RING/SIMPLE"
    assert (second["entered"], second["finished"]) == ([0], [])


@on_each_rig
def test_with_the_plugin_splits_and_graphs_run_to_their_end(site, version):
    command = torchrun(version, 3, "features.py")
    env = QUIET | {"HANGSCOPE_NCCL_KERNELS": 1}
    result = site.run("hangscope", "--nccl", "--", *command, env=env)
    assert result.returncode == 0, result.stderr

"""Hand-built activity buffers go through the real cuptiActivityGetNextRecord, under
ThreadSanitizer, and on through the bus into a trace."""

import pytest
from harness import TEST_PROGRAMS, wait_for
from traces import notes, take_profile

RELEASED = "RELEASED with 0 kinds on and thread ids 0"


@pytest.fixture
def start(site):
    jobs = []

    def started(*mode, **env):
        if not (TEST_PROGRAMS / "cuda_program").exists():
            pytest.skip("the build found no CUDA Toolkit with CUPTI")
        command = ["setarch", "-R", TEST_PROGRAMS / "cuda_program", *mode]
        jobs.append(site.launch(*command, env={"RANK": 0, "WORLD_SIZE": 1} | env))
        jobs[0].wait_for_output("READY")
        site.wait_for_ranks(1)
        return jobs[0]

    yield started
    assert all("ThreadSanitizer" not in job.output for job in jobs)


def gpu_notes(summary):
    return [note["reason"] for note in summary["notes"] if "collectives" not in note["reason"]]


def test_kernels_copies_and_calls_show_with_their_launches(site, start, perfetto):
    job = start(OTHER_BUFFER=1)
    for round_number in (1, 2):
        summary, trace = take_profile(site, "--gpu")
        assert gpu_notes(summary) == []
        assert job.output.count(RELEASED) == round_number
    assert "FINALIZED" not in job.output, "that would race the job's launches"
    assert trace.names(cat="kernel") == {
        "gemm(float*, int)",
        "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
    }
    assert trace.names(cat="cuda_runtime") == {
        "cudaLaunchKernel",
        "cudaMemcpyAsync",
        "cudaMemsetAsync",
    }
    kernels = trace.slices(name="gemm(float*, int)")
    assert {trace.tracks[kernel["tid"]] for kernel in kernels} == {"GPU 3 stream 7"}
    assert {kernel["dur"] for kernel in kernels[1:-1]} == {1000}
    assert {e["args"]["bytes"] for e in trace.slices(name="Memcpy DtoH")} == {4096}
    assert {e["args"]["bytes"] for e in trace.slices(cat="gpu_memset")} == {64}
    assert trace.arrows("launch")[0, 0] >= len(kernels)

    (alike,) = summary["classes"]
    gpu = alike["gpu"]
    assert gpu["compute_seconds"] == pytest.approx(sum(k["dur"] for k in kernels) / 1e6, abs=0.01)
    assert 0 < gpu["communication_seconds"] < gpu["compute_seconds"]
    busy = gpu["compute_seconds"] + gpu["communication_seconds"] - gpu["overlap_seconds"]
    assert busy + gpu["idle_seconds"] == pytest.approx(1, abs=0.05)
    assert (0, "cudaLaunchKernel", 0, "gemm(float*, int)") in perfetto(
        site.folder / "t.json"
    ).flows()


def test_an_endless_kernel_is_unfinished_and_drops_are_counted(site, start):
    job = start("endless")
    summary, trace = take_profile(site, "--gpu", duration=2)
    (endless,) = trace.slices(name="endless")
    assert endless["args"]["unfinished"]
    assert endless["ts"] + endless["dur"] == pytest.approx(2e6, abs=1e4)
    assert "queued" not in trace.names()
    assert gpu_notes(summary) == ["CUPTI's records were dropped: 2 or more"]
    assert RELEASED in job.output


@pytest.mark.parametrize("other", ["OTHER_SUBSCRIBER", "OTHER_USER"])
def test_it_yields_to_another_tool(site, start, other):
    job = start(**{other: 1})
    summary, trace = take_profile(site, "--gpu", duration=0.2)
    (note,) = gpu_notes(summary)
    assert "another tool" in note
    assert "SUBSCRIBED" not in job.output
    assert trace.names(cat="kernel") == set()


def test_it_gives_way_to_a_profiler_that_starts_later(site, start):
    job = start("own_profiler")
    summary, trace = take_profile(site, "--gpu", duration=2)
    assert f"{RELEASED}\nOWN PROFILER" in job.output
    assert "because torch.profiler was started" in gpu_notes(summary)[0]
    assert trace.names(cat="kernel")
    assert "keeps CUPTI" in gpu_notes(take_profile(site, "--gpu", duration=0.1)[0])[0]


def test_a_vanished_collector_ends_the_recording(site, start):
    job = start()
    collector = site.start("collector", "request", "profile", "--gpu", "--duration", 500)
    job.wait_for_output("SUBSCRIBED")
    assert "another request" in gpu_notes(take_profile(site, "--gpu", duration=0.1)[0])[0]
    collector.kill()
    wait_for(lambda: RELEASED in job.output, "CUPTI to be released")


def test_without_a_gpu_the_rest_is_given_with_one_line(site):
    site.torchrun("healthy.py", ranks=2)
    site.ask_until(lambda status: sum(r["joined"] for r in status["ranks"]) == 2, "status")
    summary, trace = take_profile(site, "--gpu")
    assert len(summary["notes"]) == 1
    assert "uses no GPU" in notes(summary)[1] or "built without" in notes(summary)[1]
    assert trace.names(1, cat="python")

"""Steps, slowdowns and the kinds of straggling: on recordings, and on real jobs."""

import json
import os
import re
import sys

import pytest
from harness import JOBS, ROOT, full_only, python_of, wait_for
from rig.rigs import rig_python
from serving import Server
from support.sites import torchrun
from traces import take_profile
from watching import incidents, only_incident, watch

# The job, its ranks and settings; and the finding's kind, culprits, function and price.
STRAGGLING = {
    "garbage": ("paces", 2, {"HOW": "garbage"}, "uneven", [], "keep_samples", None),
    "uneven": ("paces", 3, {"HOW": "uneven"}, "uneven", [], "pad_to_longest", 0.28),
    "heavy_stage": ("stages", 4, {"HEAVY": "3"}, "heavy_stage", [], "score_vocabulary", 0.3),
    "heavy_replicas": (
        *("stages", 4, {"HEAVY": "2,3", "STAGES": 2}),
        *("heavy_stage", [], "score_vocabulary", 0.22),
    ),
    "slow_replica": (
        *("stages", 4, {"HEAVY": "1", "STAGES": 2}),
        *("straggler", [1], "score_vocabulary", 0.45),
    ),
}


def check_straggling(name, verdict):
    *_, kind, culprits, function, price = STRAGGLING[name]
    (finding,) = verdict["findings"]
    assert (verdict["state"], finding["kind"]) == ("slow", kind)
    assert (finding["culprits"], finding["suspects"]) == (culprits, [])
    assert finding["where"]["function"] == function
    assert price is None or finding["price"] == pytest.approx(price, abs=0.12)


@pytest.mark.parametrize("name", STRAGGLING)
def test_a_recorded_kind_of_straggling_is_told_apart(site, name):
    check_straggling(name, site.ask("analyze", ROOT / f"tests/recorded/{name}.hangscope", status=1))


@full_only
@pytest.mark.parametrize("name", STRAGGLING)
def test_the_watchdog_tells_each_kind_of_straggling(site, name):
    script, ranks, env, *_ = STRAGGLING[name]
    job = watch(site, script, ranks=ranks, EVALUATE_EVERY=10**6, SAVE_EVERY=10**6, **env)
    job.wait_for_output("hangscope: SLOW")
    check_straggling(name, site.ask_until(lambda verdict: verdict["findings"], "diagnose"))
    assert incidents(site) == []


# Each with its ranks, and the culprit and function if it has one.
LATE = {"reduce_a_step_behind": (2, []), "read_the_store": (4, [([2], "decode")])}


def check_lateness(name, verdict):
    named = [(one["culprits"], one["where"]["function"]) for one in verdict["findings"]]
    assert named == LATE[name][1], verdict


@pytest.mark.parametrize("name", LATE)
def test_a_recorded_rank_that_is_late_for_no_fault_of_its_own_is_spared(site, name):
    snapshot = ROOT / f"tests/recorded/{name}.hangscope"
    check_lateness(name, site.ask("analyze", snapshot, status=len(LATE[name][1])))


@full_only
@pytest.mark.parametrize("name", LATE)
def test_a_rank_that_is_late_for_no_fault_of_its_own_is_spared(site, name):
    ranks, named = LATE[name]
    watch(site, "late_ranks", ranks=ranks, HOW=name).wait_for_output("READY")
    verdict = site.ask_until(lambda verdict: verdict["findings"] or not named, "diagnose")
    check_lateness(name, verdict)


@full_only
def test_a_slowdown_is_reported_once_with_its_onset_and_again_at_its_end(site):
    job = watch(site, "paces", ranks=2, HOW="slowdown", AFTER=35)
    job.wait_for_output("STRUCK").wait_for_output("hangscope: SLOW")
    began, step = map(float, re.search(r"STRUCK (\S+) (\d+)", job.output).groups())
    (finding,) = site.ask_until(lambda verdict: verdict["findings"], "diagnose")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("slowdown", [])
    assert finding["where"]["function"] == "decode_again"
    assert finding["slowdown"]["since"] == pytest.approx(began, abs=10)
    assert finding["slowdown"]["since_step"] == pytest.approx(step, abs=100)
    (site.folder / "mended").touch()
    job.wait_for_output("the slowdown is over")
    assert job.output.count("hangscope: SLOW") == 1


@full_only
def test_gpus_that_slow_down_are_reported_on_the_rig(site):
    run = [*torchrun(rig_python("2.14"), 2), JOBS / "nccl_paces.py"]
    job = site.launch(*run, env={"SLOW_FROM": 150, "STANDIN_SLEEP": 1}, watch=[])
    job.wait_for_output("hangscope: SLOW")
    (finding,) = site.ask_until(lambda verdict: verdict["findings"], "diagnose")["findings"]
    assert (finding["kind"], finding["culprits"]) == ("slowdown", [])
    assert finding["slowdown"]["since_step"] == pytest.approx(150, abs=45)


@full_only
def test_a_neighbour_that_takes_the_cores_is_named_as_that(site):
    env = {"WORK": "cpu", "EVALUATE_EVERY": 10**6, "SAVE_EVERY": 10**6}
    job = watch(site, "paces", ranks=2, AFTER=35, **env).wait_for_output("STRUCK")
    cores = len(os.sched_getaffinity(0))
    # Where other tests have most of the cores already, a neighbour can take little more.
    crowded = os.getloadavg()[0] > 2 * cores
    for _ in range(3 * cores):
        site.start(sys.executable, "-c", "while True: pass")
    job.wait_for_output(" cores " if crowded else "A neighbour has taken the cores")
    findings = site.ask_until(lambda verdict: verdict["findings"], "diagnose")["findings"]
    assert [one["where"] for one in findings if one["kind"] == "slowdown"] == [None]


def test_a_runs_steps_show_in_status_metrics_profile_and_summary(site):
    env = {"MICRO_BATCHES": 2, "STEPS": 110, "EVALUATE_EVERY": 90}
    job = watch(site, "paces", "--summary", "--http=0", ranks=2, **env)
    job.wait_for_output("step 5")
    spent = take_profile(site, duration=3)[0]["time"]
    (gradients, *_) = spent["collectives"]
    assert gradients["bytes"] == pytest.approx(2 * 8 * 301 * 300 * 4, rel=0.01)
    assert {"input", "forward", "optimizer"} <= {line["phase"] for line in spent["lines"]}
    # The job's sleeps: a busy machine adds to each, and takes from none.
    for phase, seconds in {"input": 0.06, "forward": 0.08, "optimizer": 0.08}.items():
        assert spent["phases"][phase] * spent["step_seconds"] > 0.7 * seconds
    assert site.ask("status")["steps"]["step"] >= 5
    wait_for(lambda: "hangscope_step_seconds 0." in Server(job).text("/metrics"), "the step time")

    assert job.finish() == 0
    assert "2 ranks ran for" in job.output
    (saved,) = site.folder.glob("hangscope-out/summaries/*/summary.json")
    summary = json.loads(saved.read_text())
    assert summary["steps"]["step"] == pytest.approx(110, abs=2)
    assert summary["seconds"]["evaluation"] > 1
    assert re.search(r"Input took .* next_batch", "".join(summary["worth_mending"]))
    assert incidents(site) == []


def test_a_summary_of_no_ranks_says_so_and_saves_nothing(site):
    job = site.launch("sleep", 2, watch=["--summary"])
    assert job.finish() == 0
    assert "there is no summary" in job.output
    assert not (site.folder / "hangscope-out").exists()


@full_only
def test_an_incident_says_at_which_step(site):
    _, finding = only_incident(site, watch(site, "stuck_dataloader", "--hang-after=2"))
    assert finding["step"] == 5


REPORTING = """
import itertools, time, hangscope
for step in itertools.count(7000, 10):
    hangscope.progress(step)
    time.sleep(0.1)
"""


def test_reported_progress_gives_the_steps(site):
    site.launch(sys.executable, "-c", REPORTING, env={"RANK": 0, "WORLD_SIZE": 1})
    steps = site.ask_until(lambda one: (one["steps"] or {}).get("step_seconds"), "status")["steps"]
    assert steps["step"] > 7000
    assert 0.009 < steps["step_seconds"] < 0.09


COLLECTING = """
import gc
kept = [[] for _ in range(300_000)]
print("READY", flush=True)
while True:
    gc.collect()
"""


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"])
def test_samples_show_the_garbage_collector(site, version):
    env = {"RANK": 0, "WORLD_SIZE": 1}
    site.launch(python_of(version), "-c", COLLECTING, env=env).wait_for_output("READY")
    site.wait_for_ranks(1)
    (line, *_) = take_profile(site, duration=0.4)[0]["time"]["lines"]
    assert line["collecting_share"] > 0.5


def write_pipeline_traces(folder, seconds_of):
    """Three stages of four replicas on GPUs. A step's computing overlaps, and all end together."""
    stages, replicas, now = 3, 4, 0.0
    traces = [[] for _ in range(stages * replicas)]
    for step in range(24):
        work = [seconds_of(rank, step) for rank in range(len(traces))]
        end = now + max(work) + 0.1
        for rank, events in enumerate(traces):
            stage, replica = divmod(rank, replicas)
            across = [stage * replicas + other for other in range(replicas)]
            along = [other * replicas + replica for other in range(stages)]
            kernels = [
                ("gemm", now, work[rank], "", []),
                ("ncclDevKernel_SendRecv", now + work[rank], 0.01, f"pp{replica}", along),
                ("ncclDevKernel_AllReduce", end - 0.02, 0.02, f"dp{stage}", across),
            ]
            for name, begin, length, group, members in kernels:
                named = {"Process Group Name": group, "Process Group Ranks": members}
                event = {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7}
                event |= {"ts": 1e6 * begin, "dur": 1e6 * length}
                events.append(event | {"args": named | {"Seq": step + 1}})
        now = end
    for rank, events in enumerate(traces):
        info = {"backend": "nccl", "rank": rank, "world_size": len(traces)}
        trace = {"distributedInfo": info, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))


@pytest.mark.parametrize(
    ("seconds_of", "expected"),
    [
        (lambda rank, step: 1 + (rank + step) % 3 / 50, []),
        (lambda rank, _: 1.9 if rank == 5 else 1, [("straggler", [5], 0.45)]),
        (lambda rank, _: 1.9 if rank >= 8 else 1, [("heavy_stage", [], 0.3)]),
        (lambda rank, step: 1.9 if rank % 4 == step % 4 else 1, [("uneven", [], 0.34)]),
    ],
    ids=["even", "rank", "stage", "turns"],
)
def test_merge_compares_the_work_of_ranks_that_play_one_part(site, seconds_of, expected):
    (folder := site.folder / "traces").mkdir()
    write_pipeline_traces(folder, seconds_of)
    findings = site.ask("merge", folder, "-o", "all.json")["findings"]
    found = [(one["kind"], one["culprits"], one["price"]) for one in findings]
    assert found == [(*one, pytest.approx(price, abs=0.02)) for *one, price in expected]

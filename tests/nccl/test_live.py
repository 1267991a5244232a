"""Jobs on PyTorch's own NCCL backend, over the rig's stand-ins, with the watchdog unattended."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BIN, full_only
from rig.rigs import RIG_VERSIONS, rig_python
from session import Machine
from trial import finish, incidents, try_case, watch
from truth import CASES, JOBS

pytestmark = full_only


@pytest.fixture(params=RIG_VERSIONS)
def rig(request):
    return Machine(BIN, rig_python(request.param))


def case_with(name, **env):
    case = CASES[name]
    return dataclasses.replace(case, env=case.env | {"STANDIN_YIELD": "1"} | env)


def expect_no_harm(job):
    assert finish(job) == []
    assert (incidents(job), job.warnings) == ([], [])


@pytest.mark.parametrize("flags", [[], ["--nccl"]], ids=["recorder", "plugin"])
def test_a_rank_stuck_in_its_loader_is_named_with_its_line(rig, flags, tmp_path):
    outcome = try_case(rig, case_with("ddp_stuck_loader"), tmp_path / "snapshot", flags)
    assert outcome.harm + outcome.errors == [], str(outcome)
    where = outcome.verdict["findings"][0]["where"]
    assert where["file"] == str(JOBS / "ddp.py")
    assert "for batch in loader" in (JOBS / "ddp.py").read_text().splitlines()[where["line"] - 1]


@pytest.mark.parametrize("driver_lock", ["0", "1"])
@pytest.mark.parametrize("flags", [[], ["--nccl"]], ids=["recorder", "plugin"])
def test_a_rank_is_named_while_the_others_cannot_launch(rig, flags, driver_lock, tmp_path):
    case = case_with("stuck_full_queue", STANDIN_DRIVER_LOCK=driver_lock)
    outcome = try_case(rig, case, tmp_path / "snapshot", flags)
    assert outcome.harm + outcome.errors == [], str(outcome)


# The recordings have each job's culprit at one place. These have it at the others.
@pytest.mark.parametrize("culprit", [0, 1, 3])
@pytest.mark.parametrize(
    "name",
    ["stuck_queue_blocking_wait", "absent_teardown", "exception_then_destroy", "ring_reordered"],
)
def test_the_culprits_place_makes_no_difference(rig, name, culprit, tmp_path):
    case = dataclasses.replace(case_with(name), culprit=culprit)
    outcome = try_case(rig, case, tmp_path / "snapshot")
    assert outcome.harm + outcome.errors == [], str(outcome)


@pytest.mark.parametrize("attempt", range(4))
def test_a_rank_that_its_watchdog_aborts_is_not_blamed(rig, attempt, loaded_cores, tmp_path):
    # With no core free, the aborting thread is often neither asleep nor running when it is read.
    outcome = try_case(rig, CASES["stuck_queue_timeout"], tmp_path / "snapshot")
    assert outcome.harm == [], str(outcome)
    assert outcome.verdict["state"] == "failed", str(outcome)


# A middle stage's step is 24 batches of a send, a recv and a closing entry, and then waits
# for an all_reduce. Its rings here then begin with each of those kinds.
@pytest.mark.parametrize(
    ("name", "entries"),
    [
        *itertools.product(["healthy_pipeline_loss"], [74, 75, 76, 77]),
        *itertools.product(["healthy_no_event_cache"], [1, 7, 2000]),
    ],
)
def test_a_healthy_job_is_left_alone_wherever_its_ring_is_cut(rig, name, entries):
    case = case_with(name, TORCH_FR_BUFFER_SIZE=str(entries))
    with watch(rig, case) as job:
        # Together these outlast the watchdog's first routine look.
        for _ in range(12):
            assert case.errors(job.ask("diagnose")) == []
        expect_no_harm(job)


def question(job, number):
    if number % 50 == 0:
        return ["diagnose"]
    if number % 50 == 25:
        return ["request", "nccl-trace", "--call-sites", f"--save={job.folder}/dumps-{number}"]
    return ["request", "stacks" if number % 4 == 1 else "nccl-trace"]


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("healthy_groups_and_graphs", 2000),
        ("healthy_graphs_blocking_wait", 200),
        ("healthy_graphs_no_event_cache", 200),
    ],
)
@pytest.mark.usefixtures("unloaded_cores")
def test_a_job_that_makes_groups_and_graphs_is_unharmed_by_a_thousand_questions(rig, name, entries):
    case = case_with(name, TORCH_FR_BUFFER_SIZE=str(entries))
    with watch(rig, case) as job, ThreadPoolExecutor(2) as pool:
        # The ranks spin, so beside other tests the agent can wait seconds for a core.
        questions = [[*question(job, number), "--timeout=25"] for number in range(1000)]
        answers = list(pool.map(lambda words: job.ask(*words), questions))
        assert [answer["unanswered"] for answer in answers if answer["unanswered"]] == []
        for verdict in (answer for answer in answers if "findings" in answer):
            assert CASES[name].errors(verdict) == [], verdict
        expect_no_harm(job)


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if "TIMEOUT" in case.env or name == "cuda_error"]
)
def test_a_dead_jobs_log_names_no_other_rank(rig, name, site):
    case = case_with(name)
    with watch(rig, case) as job:
        assert job.process.finish() != 0
        (site.folder / "job.log").write_text(job.process.output)
    (finding,) = site.ask("analyze", "job.log", status=1)["findings"]
    assert finding["culprits"] in ([], [case.culprit]), finding["summary"]
    assert finding["suspects"] == [] or case.culprit in finding["suspects"], finding["summary"]

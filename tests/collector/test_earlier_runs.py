"""`collector analyze` tells leftovers from ranks that got stuck early, and from wrong clocks."""

import os
from dataclasses import replace

import pytest
from collector.dump_folders import WORLD, expect_rank_2, hung, pickled, save, verdicts
from harness import reasons
from recorder_dumps import Call, Group, dump

MINUTE, HOUR, DAY = 60, 3600, 86400


def moved(data, seconds):
    for entry in data["entries"]:
        for key in ("time_created_ns", "time_discovered_completed_ns"):
            entry[key] = entry[key] and entry[key] + seconds * 10**9
    return data


def leave(path, data, seconds):
    path.write_bytes(pickled(moved(data, -seconds)))


OTHER_RUNS = {
    "longer": [Call(WORLD)] * 9,
    "shorter": [Call(WORLD)] * 2,
    "another model": [Call(WORLD, elements=7)] * 5,
    "larger": [Call(replace(WORLD, members=tuple(range(8))))] * 5,
}


@pytest.mark.parametrize("age", [MINUTE, 3 * DAY])
@pytest.mark.parametrize("run", OTHER_RUNS)
def test_a_leftover_counts_as_no_dump(site, run, age):
    for rank, verdict in [(1, ("absent", [2], [0, 3])), (2, ("silent", [2], [0, 1, 3]))]:
        leave(save(site)[rank], dump(OTHER_RUNS[run]), age)
        answer = site.ask("analyze", "dumps", status=1)
        assert (verdicts(answer), list(reasons(answer))) == ([verdict], [rank])
        assert f"nccl_trace_rank_{rank}: it is from an earlier run" in reasons(answer)[rank]


@pytest.mark.parametrize("age", [MINUTE, 3 * DAY])
def test_the_culprit_of_an_earlier_run_that_went_the_same_way_is_not_blamed(site, age):
    leave(save(site)[1], hung(1, culprit=1), age)
    answer = site.ask("analyze", "dumps", status=1)
    assert verdicts(answer) == [("absent", [2], [0, 3])]
    assert "unless its host's clock is off" in reasons(answer)[1]


def test_a_leftover_still_shows_that_names_count_from_one(site):
    paths = save(site, "dumps/worker_{from_one}", dump_of=lambda rank: hung(rank, culprit=3))
    leave(paths[3], dump(OTHER_RUNS["longer"]), DAY)
    assert verdicts(site.ask("analyze", "dumps", status=1)) == [("silent", [3], [0, 1, 2])]


def test_leftovers_of_a_larger_run_do_not_enlarge_the_job(site):
    save(site)
    for rank in range(4, 8):
        leave(site.folder / f"dumps/nccl_trace_rank_{rank}", dump(OTHER_RUNS["larger"]), HOUR)
    expect_rank_2(site)
    assert "set aside dumps/nccl_trace_rank_7" in site.collector("analyze", "dumps").stderr


@pytest.mark.parametrize("name", ["dumps/monday/trace_{rank}_41", "dumps/trace_{rank}_30{rank}"])
def test_of_two_whole_runs_the_newer_is_judged(site, name):
    save(site, "dumps/trace_{rank}_70{rank}")
    save(site, name, dump_of=lambda rank: moved(hung(rank, culprit=0), -HOUR))
    expect_rank_2(site)


@pytest.mark.parametrize("offset", [-8 * HOUR, 5, 8 * HOUR])
@pytest.mark.parametrize("ranks", [[2], [1], [2, 3], [0, 1]])
def test_a_clock_that_is_off_changes_nothing(site, ranks, offset):
    save(site, dump_of=lambda rank: moved(hung(rank), offset * (rank in ranks)))
    expect_rank_2(site)


@pytest.mark.parametrize("age", [5 * HOUR, 3 * DAY])
def test_a_rank_that_got_stuck_long_before_its_peers_is_judged(site, age):
    side = Group("1", (0, 1, 3))

    def dump_of(rank):
        if rank == 2:
            return moved(hung(rank), -age)
        data = dump([Call(WORLD)] * 5 + [Call(side)] * 200 + [Call(WORLD, finished=False)])
        return data | {"entries": data["entries"][-20:]}

    os.utime(save(site, dump_of=dump_of)[0], (0, 0))
    expect_rank_2(site)

"""One verdict across several worlds, and for servers, whose workers are rightly idle."""

import json
import re

import pytest
from harness import JOBS, ROOT, Site, full_only, slow, torch_python, wait_for
from serving import ON_ANY_PORT, Server, see, tab
from watching import incidents, only_incident

HOOK = 'echo "hook: [$HANGSCOPE_WORLD] [$HANGSCOPE_CULPRITS] [$HANGSCOPE_CULPRIT_HOSTS]"'


def blamed(finding):
    return [(one["blame"], one["world"], one["rank"]) for one in finding["processes"]]


def pid_of(job, member):
    return int(re.search(rf"{member} is pid (\d+)", job.output)[1])


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("worlds")) as site:
        flags = ["--hang-after", 5, "--on-incident", HOOK, *ON_ANY_PORT]
        job = site.launch(torch_python(), JOBS / "rollouts.py", env={"HOW": "stuck"}, watch=flags)
        yield site, job.wait_for_output("hook: ")


def test_the_cause_is_found_in_another_world(stuck):
    site, job = stuck
    state, finding = only_incident(site, job)
    assert (state, blamed(finding)) == ("hung", [("culprit", "generator", 1)])
    assert finding["processes"][0]["pid"] == pid_of(job, "generator 1")
    assert finding["where"]["function"] == "run_tool"
    chain = [link["who"] for link in finding["chain"]]
    assert chain == ["rank 0 of generator", "rank 0 of trainer", "rank 1 of trainer"]
    assert site.ask("analyze", *incidents(site), status=1)["findings"] == [finding]


def test_bare_ranks_are_never_another_worlds(stuck):
    site, job = stuck
    _, finding = only_incident(site, job)
    assert (finding["culprits"], finding["suspects"], finding["waiting"]) == ([], [], [0, 1])
    assert re.search(r"hook: \[trainer\] \[\] \[\S+\]", job.output)
    stacks = site.ask("request", "stacks")
    assert sorted(group["ranks"] for group in stacks["groups"]) == [[0], [1]]
    assert "run_tool" not in json.dumps(stacks["groups"])
    assert "run_tool" in json.dumps(stacks["other_worlds"])


def test_a_world_can_be_chosen(stuck):
    site, job = stuck
    chosen = ["--world", "generator"]
    verdict = site.ask_until(lambda one: one["state"] == "hung", "diagnose", *chosen)
    assert (verdict["world"], verdict["findings"][0]["culprits"]) == ("generator", [1])
    assert site.ask("status", *chosen)["ranks"][1]["pid"] == pid_of(job, "generator 1")
    advice = re.search("`hangscope (.*)`", verdict["findings"][0]["next_step"])[1]
    assert "run_tool" in site.collector(*advice.split()).stdout
    refused = site.collector("status", "--world", "critic")
    assert refused.returncode == 2
    assert "choose --world from trainer, generator" in refused.stderr


def test_a_profile_has_every_world(stuck):
    site, _ = stuck
    report = site.ask("request", "profile", "--duration", 0.5, "--per-rank", "each")
    assert report["ranks"] == [0, 1]
    assert "rank 1 of generator" in [alike["who"] for alike in report["classes"]]
    files = {path.name.removesuffix(".json.gz") for path in (site.folder / "each").iterdir()}
    assert files == {"rank_0", "rank_1", "generator_rank_0", "generator_rank_1"}


@full_only
def test_the_page_shows_every_world(stuck, browser):
    site, job = stuck
    for address in (
        Server(job).wait_for_state("hung").url,
        f"file://{incidents(site)[0]}/report.html",
    ):
        with tab(browser, address) as page:
            see(page, ".host h3", "generator on ")
            page.get_by_role("button", name="rank 1 of generator: culprit").click()
            see(page, "#rank-title", "Rank 1 of generator")
            see(page, "dialog", "run_tool")


def test_attach_shows_every_world(stuck):
    site, _ = stuck
    (driver,) = site.ask("status")["parts"]
    report = site.run("hangscope", "attach", driver["pid"]).stdout
    assert "rank 1 of generator" in report
    assert "rank 0 of trainer" in report


@pytest.mark.parametrize("env", [slow({}), {"ASYNC": 1}])
@full_only
def test_a_long_rollout_is_slow_and_is_not_ended(site, env):
    flags = ["--hang-after", 3, "--on-hang", "terminate"]
    job = site.launch(torch_python(), JOBS / "rollouts.py", env={"HOW": "long"} | env, watch=flags)
    job.wait_for_output("SAMPLING", 2)
    verdict = site.ask_until(lambda one: one["state"] == "slow", "diagnose", "--hang-after=8")
    (finding,) = verdict["findings"]
    assert (blamed(finding)[0][:2], finding["where"]["function"]) == (
        ("suspect", "generator"),
        "sample",
    )
    (site.folder / "go").touch()
    job.wait_for_output("step 6")
    assert incidents(site) == []


def test_a_generator_that_is_starved_of_its_core_is_only_slow(site):
    verdict = site.ask("analyze", ROOT / "tests/recorded/starved_generator.hangscope", status=1)
    assert verdict["state"] == "slow"


def request(job, kind):
    job.popen.stdin.write(f"{kind}\n".encode())
    job.popen.stdin.flush()


@pytest.mark.parametrize(
    ("idle_in", "stuck_in"),
    [
        ("broadcast", "forward"),
        slow("queue", "reply"),
        slow("ring", "forward"),
        slow("pipe", "forward"),
        slow("queue", "forward"),
        slow("broadcast", "reply"),
        slow("ring", "reply"),
    ],
)
def test_a_server_may_idle_but_not_a_request(site, idle_in, stuck_in):
    flags = ["--hang-after", 3]
    job = site.launch(torch_python(), JOBS / "server.py", env={"IDLE_IN": idle_in}, watch=flags)
    for count in range(1, 4):
        request(job, "plain")
        job.wait_for_output("SERVED", count)
    quiet = []

    def stays_idle():
        verdict = site.ask("diagnose", status=(0, 3))
        quiet.append("idle" in verdict["summary"])
        return sum(quiet) == 3

    wait_for(stays_idle, "three verdicts of an idle job")
    assert job.warnings == []
    request(job, stuck_in)
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"] + finding["suspects"]) == ("hung", [1])
    assert finding["where"]["function"] == "load_adapter"

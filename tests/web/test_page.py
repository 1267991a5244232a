"""The page in a real Chromium, on one real job whose names are markup.

The tests follow that job in order: it is healthy, then hangs, and then is gone.
"""

import gzip
import html
import json
import os
import re
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser import Perfetto, perfetto_address
from harness import JOBS, Site, full_only, torch_python, wait_for
from serving import MARKUP, Server, go_to, see, tab
from watching import incidents

SCRIPT = JOBS / "names_with_markup.py"
LINE = 1 + SCRIPT.read_text().splitlines().index("        queue.Queue().get()")
CULPRITS_LINE = re.compile(rf"next_batch \(.*names_with_markup.py:{LINE}\)")
CAN_NAME_HOST = subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode == 0
HOST = MARKUP if CAN_NAME_HOST else socket.gethostname()
NAME_HOST = (
    "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("page")) as site, perfetto_address() as perfetto:
        python = torch_python()
        command = [site.programs / "hangscope", "--http=0", f"--perfetto={perfetto}"]
        command += ["--hang-after=5", "--", python, "-m", "torch.distributed.run"]
        command += ["--nproc-per-node=4", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        command += ["--local-addr=127.0.0.1", SCRIPT]
        if CAN_NAME_HOST:
            command = ["/usr/bin/unshare", "--uts", python, "-c", NAME_HOST, HOST, *command]
        job = site.start(*command, env={"MARKUP": MARKUP}).wait_for_output("TRAINING", 4)
        yield SimpleNamespace(site=site, job=job, server=Server(job))


@pytest.fixture
def hung(run):
    (run.site.folder / "hang").touch()
    run.job.wait_for_output("the evidence is in")
    run.server.wait_for_state("hung")
    return run


def plain_text(run, path):
    source = run.server.text(path)
    assert "<img" not in source
    return html.unescape(source.partition("<body>")[2])


@full_only
def test_a_healthy_job_shows_every_rank_running_and_no_blame(run, browser):
    with tab(browser, run.server.url) as page:
        see(page, "h1", "Healthy")
        see(page, "button.tag", "4 running")
        see(page, ".host h3", HOST)
        assert page.title() == "Healthy · hangscope"
        see(page, ".card", re.compile(r"step \d+, at [\d.]+ ms a step"))
        see(page, ".plots", "rank 3")
        go_to(page, "Who waits")
        see(page, "main", "No rank is seen to wait for another")
        go_to(page, "Collectives")
        see(page, "main", "all_reduce")
        assert page.locator(".parting, [data-state=culprit]").count() == 0


def test_a_profile_is_taken_downloaded_and_opened_in_perfetto(run, browser):
    def ranks_in(opened):
        rows = Perfetto(opened.value).wait().query("select name from process where name not null")
        opened.value.close()
        return sorted(int(name.split()[1]) for (name,) in rows)

    with tab(browser, run.server.url + "#profile") as page:
        page.get_by_label("Seconds").fill("1.5")
        page.get_by_role("button", name="Take a profile").click()
        page.get_by_role("progressbar").wait_for()
        see(page, "main", "4 ranks for")
        see(page, "td", "working")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the trace").click()
        trace = json.loads(gzip.decompress(Path(download.value.path()).read_bytes()))
        assert MARKUP in {event.get("name") for event in trace["traceEvents"]}
        with page.expect_popup() as opened:
            page.get_by_role("button", name="Open in Perfetto").click()
        assert ranks_in(opened) == [0, 1, 2, 3]
        page.get_by_role("spinbutton", name="Rank", exact=True).fill("3")
        with page.expect_popup() as opened:
            page.get_by_role("button", name="Open this rank alone").click()
        assert ranks_in(opened) == [3]


@full_only
def test_torchs_profile_route_has_a_button_for_each_rank(run, browser):
    with tab(browser, run.server.at("/profile?duration=0.3")) as page:
        see(page, "pre", "Sampled ranks 0-3 for 0.3 s")
        views = page.locator("button[data-ranks]").all_inner_texts()
        assert views == ["View all", "View 0", "View 1", "View 2", "View 3"]
        with page.expect_popup() as opened:
            page.get_by_role("button", name="View 1").click()
        viewer = Perfetto(opened.value).wait()
        ((name,),) = viewer.query("select name from process where name not null")
        assert name.startswith("rank 1")
        assert viewer.query("select 1 from slice where name = 'aten::ones' limit 1")


def test_an_open_page_notices_the_hang(run, browser):
    with tab(browser, run.server.url) as page:
        see(page, "h1", "Healthy")
        (run.site.folder / "hang").touch()
        see(page, "h1", "Hung for")
        see(page, ".incidents a", "Rank 2")
        page.locator(".verdicts [data-state=hung]").first.wait_for(state="attached")
        assert page.title() == "Hung · hangscope"


def check_views_of_the_hang(page):
    see(page, ".sentence", f"Rank 2 ({HOST}, pid")
    see(page, ".where", CULPRITS_LINE)
    states = [tile.get_attribute("aria-label") for tile in page.locator(".tile").all()]
    assert states == ["rank 0: waiting", "rank 1: waiting", "rank 2: culprit", "rank 3: waiting"]
    page.get_by_role("button", name="rank 2: culprit").click()
    panel = page.get_by_role("dialog")
    see(panel, ".frame.blamed", CULPRITS_LINE)
    see(panel, "dd", HOST)
    see(panel, "td", f"group {MARKUP} [2-3]")
    assert page.locator("#planted").count() == 0
    panel.get_by_role("button", name="Close").click()

    go_to(page, "Who waits")
    see(page, ".node[data-state=culprit]", CULPRITS_LINE)
    waits = {
        node.locator("strong").inner_text(): node.locator(".unseen").text_content()
        for node in page.locator(".node[data-state=waiting]").all()
    }
    assert waits.pop("Rank 1") == "waiting for rank 3"
    assert waits == {"Rank 0": "waiting for rank 2", "Rank 3": "waiting for rank 2"}

    go_to(page, "Stacks")
    see(page, ".frame", f"{MARKUP} ({MARKUP}.py:")
    page.get_by_label("Search the stacks").fill("NEXT_BATCH")
    see(page, "mark", "next_batch")
    assert page.locator(".branch .link").all_inner_texts() == ["rank 2"]
    assert page.locator("#planted").count() == 0

    go_to(page, "Collectives")
    group = see(page, ".group", "members 2–3")  # noqa: RUF001
    see(group, "summary", MARKUP)
    see(group, ".parting", "First divergence")
    assert page.locator(".parting").all_text_contents() == 2 * [
        "First divergencerank 2 has not entered"
    ]
    assert page.locator("#planted").count() == 0


def test_every_view_leads_to_the_culprits_line(hung, browser):
    with tab(browser, hung.server.url) as page:
        check_views_of_the_hang(page)
        go_to(page, "Stacks")
        page.get_by_label("Search the stacks").fill("")
        assert page.locator(".badge").count() == 0
        page.locator("main").get_by_label("Native frames").check()
        see(page, ".frame", "c10d::")
        page.get_by_label("All threads").check()
        see(page, "summary", f"Thread {MARKUP}")


def test_the_keyboard_alone_reaches_the_culprit_and_comes_back(hung, browser):
    def focused():
        return page.locator(":focus").get_attribute("aria-label")

    with tab(browser, hung.server.url) as page:
        see(page, ".tile", "culprit")
        wait_for(lambda: page.keyboard.press("Tab") or focused() == "rank 2: culprit", "the tile")
        page.keyboard.press("Enter")
        see(page.get_by_role("dialog"), ".frame.blamed", CULPRITS_LINE)
        page.keyboard.press("Escape")
        page.get_by_role("dialog").wait_for(state="hidden")
        assert focused() == "rank 2: culprit"


@pytest.mark.parametrize("source", ["incident", "analyze", "download", "link"])
def test_a_report_has_the_same_views(hung, browser, source):
    (folder,) = incidents(hung.site)
    path = folder / "report.html" if source == "incident" else hung.site.folder / f"{source}.html"
    url = path.as_uri()
    if source == "analyze":
        assert hung.site.collector("analyze", folder, "-o", path).returncode == 1
    elif source == "download":
        path.write_text(hung.server.text("/report.html"))
    elif source == "link":
        url = hung.server.at(f"/incident?name={folder.name}")
    with tab(browser, url, offline=source != "link") as page:
        check_views_of_the_hang(page)


def test_analyze_writes_text_under_any_other_name(hung):
    (folder,) = incidents(hung.site)
    hung.site.collector("analyze", folder / "report.html", "-o", "verdict.htm.txt")
    assert (hung.site.folder / "verdict.htm.txt").read_text().startswith("HUNG for")


def test_torchs_routes_have_their_content_in_the_response(hung):
    index = hung.server.text("/")
    links = dict(re.findall(r'<a href="\.(/\w+)">([^<]+)</a>', index))
    assert links["/profile"] == "torch profiler"
    assert "<img" not in index
    expected = {
        "/stacks": ["next_batch", f"thread {MARKUP}"],
        "/pyspy_dump": ["next_batch", MARKUP],
        "/fr_trace": ["pg_status", "Memberships", "all_reduce", MARKUP],
        "/fr_trace_json": ["pg_status", "gloo:all_reduce", f"Rank 3: {HOST}"],
        "/fr_trace_nccl": ["pg_status"],
        "/fr_trace_nccl_json": ["pg_status"],
        "/wait_counters": ["Rank 0", "Rank 3", "total_calls"],
        "/tcpstore": ["The store at", "KEY"],
    }
    assert set(links) == {*expected, "/profile", "/metrics"}
    for path, words in expected.items():
        text = plain_text(hung, path)
        assert [word for word in words if word not in text] == [], text
    assert "c10d::" in plain_text(hung, "/pyspy_dump?native=1")
    assert "all_reduce" not in plain_text(hung, "/fr_trace_nccl_json")


def test_a_recorders_dump_has_torchs_keys(hung):
    (text,) = re.findall("<pre>(.*?)</pre>", hung.server.text("/fr_trace_json?ranks=3"), re.DOTALL)
    dump = json.loads(html.unescape(text))
    last = dump["entries"][-1]
    assert (last["retired"], last["process_group"][1]) == (False, MARKUP)
    status = dump["pg_status"][str(last["pg_id"])]
    assert int(status["last_enqueued_collective"]) == last["collective_seq_id"]
    assert int(status["last_completed_collective"]) == last["collective_seq_id"] - 1


def test_the_api_says_what_the_commands_say(hung):
    def blame(answer):
        keys = ("kind", "culprits", "waiting", "where")
        return answer["state"], [[finding[key] for key in keys] for finding in answer["findings"]]

    def stacks(answer):
        return [(group["ranks"], group["frames"]) for group in answer["groups"]]

    api, ask = hung.server.api, hung.site.ask
    assert blame(api("diagnosis?fresh=1")) == blame(ask("diagnose", status=1))
    assert stacks(api("stacks")) == stacks(ask("request", "stacks"))
    assert api("collectives?only_active=1") == ask("request", "nccl-trace", "--only-active")
    assert [rank["rank"] for rank in api("status?ranks=1-2")["ranks"]] == [1, 2]
    (incident,) = api("incidents")["incidents"]
    assert (incident["state"], [Path(incident["folder"])]) == ("hung", incidents(hung.site))
    counts = {state: count for state, count in api("summary")["ranks_by_state"].items() if count}
    assert counts == {"culprit": 1, "waiting": 3}


def test_the_metrics_show_the_hang_and_pass_promtool(hung):
    text = hung.server.text("/metrics")
    values = {name: float(value) for name, value in re.findall(r"(?m)^hangscope_(\S+) (\S+)", text)}
    assert (values['job_state{state="hung"}'], values['ranks{state="waiting"}']) == (1, 3)
    assert min(values["seconds_since_progress"], values["longest_wait_seconds"]) > 2
    if "PROMTOOL" not in os.environ:
        pytest.skip("no promtool; tools/test fetches Debian's")
    command = [os.environ["PROMTOOL"], "check", "metrics"]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_when_the_job_is_gone_the_page_says_so_and_keeps_the_verdict(hung, browser):
    with tab(browser, hung.server.url, may_fail_to_load=True) as page:
        see(page, ".where", CULPRITS_LINE)
        hung.job.kill()
        see(page, ".notice", "Disconnected since")
        page.get_by_role("button", name="rank 2: culprit").click()
        see(page.get_by_role("dialog"), ".frame.blamed", CULPRITS_LINE)

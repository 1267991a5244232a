"""The page on simulated clusters."""

import re

import pytest
from harness import slow
from serving import go_to, see, serve_simulation, tab


def series(server):
    return re.findall(r"(?m)^hangscope_\S+", server.text("/metrics"))


@pytest.mark.parametrize("size", [1024, slow(16384)])
def test_one_culprit_stands_out_among_many_ranks(site, browser, size):
    server = serve_simulation(site, size, "--culprit", 777).wait_for_state("hung")
    with tab(browser, server.url, may_fail_to_load=True) as page:
        see(page, ".flag", "rank 777culprit on node00097")
        see(page, "button.tag", f"{size - 1:,} waiting")
        assert page.locator("main *").count() < 1000
        page.locator("canvas").focus()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        see(page.get_by_role("dialog"), "header", "Rank 778waiting")
        page.keyboard.press("Escape")
        page.locator("canvas").click(position={"x": 1, "y": 1})
        see(page.get_by_role("dialog"), "dd", "node00000")
        page.keyboard.press("Escape")

        go_to(page, "Who waits")
        see(page, ".node[data-state=culprit]", "next_batch")
        assert page.locator(".node").count() <= 21
        go_to(page, "Collectives")
        assert "rank 777 has not entered" in page.locator(".group").first.text_content()

        server.broker.kill()
        see(page, ".notice", "broker")
        go_to(page, "Overview")
        see(page, "h1", "Hung")
    assert "hangscope_connected 0" in server.text("/metrics")


def test_the_metrics_do_not_grow_with_the_ranks(site):
    small, large = (serve_simulation(site, size).wait_for_state("hung") for size in (8, 512))
    assert series(small) == series(large)


def test_a_cycle_is_drawn_as_one(site, browser):
    server = serve_simulation(site, 16, "--culprit", 5, "--fault", "cycle").wait_for_state("hung")
    with tab(browser, server.url + "#waits") as page:
        culprit = see(page, ".node[data-state=culprit]", "Rank 5")
        assert "waiting for rank" in culprit.text_content()
        see(page, ".node[data-state=waiting]", "waiting for rank 5")
        see(page, ".back", "waits for")


def test_a_mismatch_is_marked_where_the_calls_differ(site, browser):
    server = serve_simulation(site, 16, "--culprit", 5, "--fault", "mismatch")
    with tab(browser, server.wait_for_state("hung").url + "#collectives") as page:
        row = see(page, "tr", "the members made different calls")
        assert row.locator("code").count() == 2
        assert "rank 5" in row.locator(".link").all_inner_texts()


@pytest.mark.parametrize(
    ("fault", "state"),
    [
        ("exited", "failed"),
        ("straggler", "slow"),
        slow("busy", "slow"),
        slow("silent", "hung"),
        slow("stopped", "hung"),
        slow("stalled", "hung"),
        slow("never_joined", "hung"),
    ],
)
def test_other_faults_have_their_culprit_in_every_view(site, browser, fault, state):
    server = serve_simulation(site, 32, "--culprit", 13, "--fault", fault).wait_for_state(state)
    with tab(browser, server.url) as page:
        see(page, "h1", state)
        see(page, ".tile[data-state=culprit]", "13")
        go_to(page, "Who waits")
        see(page, ".node[data-state=culprit]", "node00001")
        for view in ("Stacks", "Collectives"):
            go_to(page, view)


def test_pytorchs_dumps_make_a_report(site, browser):
    server = serve_simulation(site, 16, "--culprit", 5)
    site.collector("request", "nccl-trace", "--broker", server.broker.address, "--save", "dumps")
    assert site.collector("analyze", "dumps", "-o", "report.html").returncode == 1
    with tab(browser, (site.folder / "report.html").as_uri(), offline=True) as page:
        page.get_by_role("button", name="rank 5: culprit").click()
        see(page.get_by_role("dialog"), "td", "all_reduce")
        page.keyboard.press("Escape")
        for view in ("Who waits", "Stacks", "Collectives"):
            go_to(page, view)
        see(page, ".parting", "rank 5 has not entered")

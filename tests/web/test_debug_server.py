"""start_debug_server, in place of PyTorch's."""

import sys

import pytest
from harness import free_port, full_only, torch_python, wait_for
from serving import Server

# The first fetch follows the call at once, and there is no process group.
AS_WITH_PYTORCH = """
import os, sys, urllib.request, torch.distributed as dist
from hangscope import start_debug_server, stop_debug_server
store = dist.TCPStore("localhost", 0, 1, is_master=True, wait_for_workers=False)
store.set("a key", "secret")
os.environ.update(MASTER_ADDR="localhost", MASTER_PORT=str(store.port), RANK="0", WORLD_SIZE="1")
port = int(sys.argv[1])
def fetch(path):
    return urllib.request.urlopen(f"http://localhost:{port}{path}").read().decode()
def use_it():
    for path, wanted in {
        "/stacks": "use_it", "/": "torch profiler", "/pyspy_dump": "use_it",
        "/profile?duration=0.01": "View 0", "/wait_counters": "Rank 0", "/tcpstore": "a key",
        "/fr_trace": "Memberships", "/fr_trace_json": "pg_status",
        "/fr_trace_nccl": "pg_status", "/fr_trace_nccl_json": "pg_status",
    }.items():
        assert wanted in (page := fetch(path)), (path, page[page.find("<main>"):][:2000])
for _ in range(2):
    start_debug_server(port=port)
    use_it()
    stop_debug_server()
try:
    fetch("/")
except OSError:
    print("GONE")
"""
WAITS = """
import sys, time, hangscope
hangscope.start_debug_server({})
hangscope.register_handler("wait_counter_values", lambda: time.sleep(1000))
print("READY", flush=True)
sys.stdin.read()
"""


def test_pytorchs_routes_answer_as_soon_as_it_returns(site):
    result = site.run(torch_python(), "-c", AS_WITH_PYTORCH, free_port())
    assert (result.returncode, result.stdout) == (0, "GONE\n"), result.stderr


@full_only
def test_it_dumps_on_a_timer_and_keeps_the_timeout(site):
    arguments = "0, dump_dir='dumps', dump_interval=1, fetch_timeout=0.5, start_method='spawn'"
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2}
    jobs = [
        site.start(sys.executable, "-c", WAITS.format(arguments), env=meeting | {"RANK": rank})
        for rank in (0, 1)
    ]
    server = Server(jobs[0])
    jobs[1].wait_for_output("READY")
    wait_for(lambda: len(list(site.folder.glob("dumps/snapshots/2*/report.txt"))) > 1, "dumps")
    server.wait_for_ranks(2)
    assert "No answer" in server.text("/wait_counters")  # Within the client's patience.
    assert [job.finish() for job in jobs] == [0, 0]
    assert (len(jobs[0].warnings), jobs[1].output) == (1, "READY\n")


@pytest.mark.parametrize(
    "argument", ["worker_port=1", "enabled_dumps={'stacks'}", "handlers=[]", "fetch_timeout=7200"]
)
def test_what_it_cannot_honour_is_named(site, argument):
    result = site.run(sys.executable, "-c", WAITS.format(f"0, {argument}"), input="")
    assert f"hangscope cannot honour {argument.partition('=')[0]}" in result.stderr
    assert (result.returncode, result.stdout) == (0, "READY\n")


def test_under_the_launcher_its_settings_stand(site):
    job = site.parked_rank(code=WAITS.format("port=0"))
    assert "cannot honour port, dump_dir or fetch_timeout, since it runs already" in job.output


def test_under_the_launcher_it_says_how_to_have_pytorchs_port(site):
    job = site.parked_rank(code=WAITS.format(""))
    assert "give that --http 25999" in job.output

"""Under --on-hang terminate: what counts as work, and what is proof that a job is lost."""

import contextlib
import socketserver
import threading
import time

import pytest
from harness import full_only, slow
from watching import incidents, only_incident


class SlowPeer(socketserver.BaseRequestHandler):
    """Sends or takes 2 MB a second."""

    def handle(self):
        sends = self.request.recv(1) == b"G"
        with contextlib.suppress(ConnectionError):
            while self.request.send(bytes(100_000)) if sends else self.request.recv(100_000):
                time.sleep(0.05)


@pytest.fixture
def run_task(site):
    with socketserver.TCPServer(("127.0.0.1", 0), SlowPeer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        env = {"CULPRIT": 0, "SERVER_PORT": server.server_address[1]}
        flags = ["--on-hang=terminate", "--hang-after=4"]
        yield lambda task: site.torchrun("long_task.py", task, ranks=2, env=env, watch=flags)


@pytest.mark.parametrize(
    ("task", "sign"),
    [
        ("upload", "over the network"),
        slow("download", "over the network"),
        slow("native_thread", "in native threads"),
    ],
)
def test_work_that_python_does_not_show_is_slow_and_left_alone(site, run_task, task, sign):
    job = run_task(task).wait_for_output("hangscope: SLOW")
    (finding,) = site.ask("diagnose", status=1)["findings"]
    assert (finding["kind"], finding["culprits"], sign in finding["doing"]) == ("busy", [0], True)
    (site.folder / "enough").touch()
    assert (job.finish(), incidents(site)) == (0, [])


@full_only
def test_a_rank_that_may_wake_is_reported_but_not_ended(site, run_task):
    job = run_task("polling").wait_for_output("nothing proves that the job cannot go on")
    assert only_incident(site, job)[1]["culprits"] == [0]
    (site.folder / "enough").touch()
    assert job.finish() == 0


@full_only
def test_an_uploader_does_not_keep_a_hung_job_alive(site, run_task):
    job = run_task("stuck_beside_an_uploader")
    assert job.finish() == 124
    state, finding = only_incident(site, job)
    assert (state, finding["kind"], finding["culprits"]) == ("hung", "absent", [0])

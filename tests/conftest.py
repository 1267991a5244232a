import fcntl
import os
import subprocess
import sys

import pytest

pytest.register_assert_rewrite("harness", "launching", "serving", "traces", "training", "watching")

from browser import Perfetto, chromium, perfetto_address  # noqa: E402
from harness import Site, python_of, slow  # noqa: E402

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def perfetto(browser):
    """Opens a trace, and checks what must hold for every one."""

    def open_trace(path):
        viewer = Perfetto(context.new_page()).open(address, path)
        assert viewer.errors() == []
        assert viewer.slices_outside_their_parent() == []
        return viewer

    with perfetto_address() as address, browser.new_context() as context:
        yield open_trace


@pytest.fixture(params=[*VERSIONS, "of the tests", "of the system"])
def python(request):
    return python_of(request.param)


@pytest.fixture(params=[one if one in ("3.10", "3.15") else slow(one) for one in VERSIONS])
def old_or_new_python(request):
    return python_of(request.param)


@pytest.fixture
def cores_lock(tmp_path_factory):
    """One file for all of a run's workers."""
    with open(tmp_path_factory.getbasetemp().parent / "cores.lock", "w") as lock:
        yield lock


@pytest.fixture
def unloaded_cores(cores_lock):
    """For a job whose ranks spin, and which leaves its agent no core to share with more."""
    fcntl.flock(cores_lock, fcntl.LOCK_EX)


@pytest.fixture
def loaded_cores(cores_lock):
    fcntl.flock(cores_lock, fcntl.LOCK_SH)
    spin = [sys.executable, "-c", "while True: pass"]
    spinners = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    yield
    for spinner in spinners:
        spinner.kill()
        spinner.wait()

"""What the tests add to tests/support: skips, a bare environment, and their usual jobs."""

import os
import socket
import sys
from pathlib import Path

import pytest
from support import sites
from support.processes import children, descendants, is_running, process_stat, wait_for  # noqa: F401
from support.sites import BIN, JOBS, ROOT  # noqa: F401

TEST_PROGRAMS = ROOT / "build/tests"
INHERITED = ("PATH", "LD_LIBRARY_PATH", "TORCH_PYTHON")
FULL = os.environ.get("HANGSCOPE_TEST_FULL") == "1"
full_only = pytest.mark.skipif(not FULL, reason="slow: tools/test --full runs it")

# For `sh -c`: starts its arguments as four ranks.
FOUR_RANKS = 'for rank in 0 1 2 3; do RANK=$rank WORLD_SIZE=4 "$@" & done; wait'

# A rank with no torch, for tests that are not about it.
PARKED = """
import sys
def parked():
    print("READY", flush=True)
    sys.stdin.read()
parked()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torch_python():
    if "TORCH_PYTHON" not in os.environ:
        pytest.skip("TORCH_PYTHON is not set; tools/test finds an interpreter with PyTorch")
    return os.environ["TORCH_PYTHON"]


def slow(*values):
    """A test's parameters that only --full tries."""
    return pytest.param(*values, marks=full_only)


def python_of(version):
    known = dict(item.split("=") for item in os.environ.get("TEST_PYTHONS", "").split())
    known |= {"of the tests": sys.executable, "of the system": "/usr/bin/python3"}
    if not os.path.exists(known.get(version, "")):
        pytest.skip(f"no Python {version}; tools/test installs it if micromamba or conda is there")
    return known[version]


def packages_of(name):
    if name.upper() + "_PACKAGES" not in os.environ:
        pytest.skip(f"no {name}; tools/test --full installs it")
    return Path(os.environ[name.upper() + "_PACKAGES"])


def one_line(result):
    """The single line of a command that could not be carried out."""
    assert result.returncode == 2, result
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


class Site(sites.Site):
    def _inherited(self):
        return {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "HOME": str(self.folder),
            "HANGSCOPE_HTTP": "off",
            "PYTHONPATH": str(ROOT / "build/python"),
        }

    def parked_rank(self, rank=0, world_size=1, broker=None, code=PARKED, env=None):
        env = {"RANK": rank, "WORLD_SIZE": world_size} | (env or {})
        broker = broker or "127.0.0.1:0"
        job = self.launch(sys.executable, "-c", code, broker=broker, env=env)
        return job.wait_for_output("READY")

    def torchrun(self, script, *arguments, ranks=4, flags=(), env=None, alone=False, watch=None):
        run = [*sites.torchrun(torch_python(), ranks), *flags, JOBS / script, *arguments]
        return self.start(*run, env=env) if alone else self.launch(*run, env=env, watch=watch)


def functions(group):
    return [frame["function"] for frame in group["frames"]]


def reasons(answer):
    return {rank: item["reason"] for item in answer["unanswered"] for rank in item["ranks"]}

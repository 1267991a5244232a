"""Jobs whose start script overwrites PYTHONPATH."""

import shutil
import subprocess
import sys
import venv

from harness import JOBS, ROOT, free_port, full_only, torch_python
from watching import incidents, only_incident

TWO_RANKS = 'export PYTHONPATH=$PWD; for r in 0 1; do RANK=$r WORLD_SIZE=2 "$@" & done; wait'
# Only its file's name makes this a collective to the analysis.
STAND_IN = "import time\ndef all_reduce(seconds):\n    time.sleep(seconds)\n"
TRAIN = """
import os, queue, sys
sys.path.append(os.path.abspath("site-packages"))
from torch.distributed.distributed_c10d import all_reduce
def load_batch():
    queue.Queue().get()
load_batch() if os.environ["RANK"] == "1" else all_reduce(1000)
"""


def test_a_hang_is_reported_from_stacks_and_ended_only_past_the_slow_limit(site):
    (package := site.folder / "site-packages/torch/distributed").mkdir(parents=True)
    (package / "distributed_c10d.py").write_text(STAND_IN)
    (site.folder / "train.py").write_text(TRAIN)
    flags = ["--hang-after", 1, "--slow-limit", 10, "--on-hang", "terminate"]
    job = site.launch("sh", "-c", TWO_RANKS, "sh", sys.executable, "train.py", watch=flags)
    state, finding = only_incident(site, job)
    assert (state, finding["culprits"], finding["where"]["function"]) == ("hung", [1], "load_batch")
    assert job.popen.wait(120) == 124
    assert "ended only after --slow-limit" in job.output
    assert len(incidents(site)) == 1


@full_only
def test_a_healthy_job_gets_one_line_with_the_remedy_and_no_incident(site):
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = ["sh", "-c", TWO_RANKS, "sh", torch_python(), JOBS / "healthy.py"]
    job = site.launch(*command, env=env, broker="127.0.0.1:0", watch=["--hang-after", 3])
    job.wait_for_output("step ", 5)
    (line,) = [line for line in job.warnings if "SLOW" not in line]
    assert "PYTHONPATH=DIR:$PYTHONPATH" in line
    assert incidents(site) == []


def test_where_the_wheel_is_installed_the_hooks_come_back(site):
    venv.create(site.folder / "env", symlinks=True)
    (packages,) = site.folder.glob("env/lib/python*/site-packages")
    shutil.copy(ROOT / "rank_agent/python/hangscope.pth", packages)
    code = "import sys; print('_hangscope' in sys.modules, sys.path, flush=True); 1/0"
    command = ["env", "PYTHONPATH=/elsewhere", "env/bin/python", "-c", code]
    alone = subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True)
    job = site.launch(*command, env={"RANK": 0, "WORLD_SIZE": 2}, broker="127.0.0.1:0", watch=[])
    assert "ZeroDivisionError" in only_incident(site, job)[1]["summary"]
    assert alone.stdout.startswith("False")
    assert alone.stdout.replace("False", "True") in job.output

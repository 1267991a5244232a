"""What the watchdog's tests share."""

import json

from harness import wait_for


def watch(site, script, *flags, culprit=2, ranks=4, torchrun=(), **env):
    env = {"CULPRIT": culprit} | env
    return site.torchrun(f"{script}.py", ranks=ranks, flags=torchrun, env=env, watch=flags)


def incidents(site, output="hangscope-out"):
    return sorted(path.parent for path in (site.folder / output).glob("2*/verdict.json"))


def verdict_in(folder):
    return json.loads((folder / "verdict.json").read_text())


def only_incident(site, job):
    """The state and the finding of the incident that the job has, or is about to have."""
    job.wait_for_output("hangscope: the evidence is in")
    (folder,) = incidents(site)
    verdict = verdict_in(folder)
    (finding,) = verdict["findings"]
    return verdict["state"], finding


def step_count(job):
    return job.output.count("step ")


def wait_for_more_steps(job):
    """healthy.py prints every five seconds, so this spans at least that long."""
    before = step_count(job)
    wait_for(lambda: step_count(job) >= before + 2, "the job to go on")

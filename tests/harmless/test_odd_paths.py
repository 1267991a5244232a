"""torch's Python tracer aborts on a source path that is not UTF-8."""

import pytest
from harness import JOBS, torch_python
from traces import notes, take_profile


def test_with_stack_gives_way_to_such_code_and_then_refuses(site):
    job = site.launch(torch_python(), JOBS / "odd_paths.py").wait_for_output("READY")
    site.wait_for_ranks(1)
    note = notes(take_profile(site, "--torch", "--with-stack", duration=3)[0])[0]
    if "can crash torch" in note:
        pytest.skip(note)
    assert "ended early, because the job loaded" in note
    note = notes(take_profile(site, "--torch", "--with-stack", duration=0.2)[0])[0]
    assert "leave out --with-stack" in note
    (site.folder / "leave").touch()
    assert job.finish() == 0, job.output

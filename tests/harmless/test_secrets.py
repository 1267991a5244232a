"""What an exception's text may carry into reports and chats."""

import sys

import pytest
from watching import incidents, verdict_in

SECRET = "s3cr3t-0123456789"
HIDDEN = """
try:
    raise {}
except Exception:
    raise ValueError("no shard") from None
"""


def fail(site, code, script="train.py"):
    """The finding, and everything that hangscope has written."""
    (site.folder / script).write_text(f"import os\nSECRET = os.environ['HF_TOKEN'][:-1]\n{code}")
    env = {"RANK": 0, "WORLD_SIZE": 2, "HF_TOKEN": SECRET + "x"}
    flags = ["--on-incident", 'echo "$HANGSCOPE_VERDICT" >chat']
    job = site.launch(sys.executable, script, env=env, broker="127.0.0.1:0", watch=flags)
    assert job.finish() == 1
    (folder,) = incidents(site)
    files = [site.folder / "chat", folder / "report.html", folder / "report.txt"]
    (finding,) = verdict_in(folder)["findings"]
    return finding, "".join([*job.warnings, *(file.read_text() for file in files)])


@pytest.mark.parametrize(
    ("code", "told"),
    [
        (HIDDEN.format("OSError(SECRET)"), "raised ValueError: no shard"),
        (
            'raise KeyError("x") from OSError(f"https://me:{SECRET}@host/a?sig={SECRET} is gone")',
            "after OSError: https://me:***@host/a?*** is gone",
        ),
        (
            'raise OSError(f"url: /a?b={SECRET} (Bearer {SECRET}, api_key={SECRET})")',
            "url: /a?*** (Bearer ***, api_key=***)",
        ),
        ('raise OSError(290 * "." + os.environ["HF_TOKEN"])', "...***"),
        ('raise ValueError("why? token: 5, max_tokens=512")', "why? token: 5, max_tokens=512"),
    ],
)
def test_a_secret_goes_no_further_than_the_job_let_it(site, code, told):
    finding, written = fail(site, code)
    assert told in finding["summary"]
    assert SECRET[:6] not in written


def test_a_rank_that_hides_an_error_in_communication_is_still_not_blamed(site):
    finding, written = fail(site, HIDDEN.format("RuntimeError('gloo: closed by ' + SECRET)"))
    assert finding["culprits"] == []
    assert SECRET not in written


@pytest.mark.parametrize(
    ("code", "script", "told"),
    [
        (r'raise OSError("caf\udce9 \ud800 é")', "caf\udce9.py", r"OSError: caf\xe9 \ud800 é"),
        ("class Odd(Exception):\n __str__ = __len__ = None\nraise Odd", "train.py", "raised Odd"),
    ],
)
def test_an_exception_with_no_proper_text_still_gives_its_verdict(site, code, script, told):
    finding, _ = fail(site, code, script)
    assert finding["culprits"] == [0]
    assert told in finding["summary"]

"""`collector diagnose --save` fills the user's folder, and does not replace it."""

import os


def test_the_folder_stays_the_same_one(site):
    site.parked_rank()
    (folder := site.folder / "mine").mkdir(mode=0o700)
    held = os.open(folder, os.O_RDONLY)
    site.ask_until(lambda answer: answer["ranks"], "status")
    assert site.collector("diagnose", "--save", ".", cwd=folder).returncode != 2
    assert "verdict.json" in os.listdir(held)
    os.close(held)
    assert folder.stat().st_mode & 0o777 == 0o700

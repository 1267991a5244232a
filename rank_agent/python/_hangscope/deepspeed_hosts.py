"""DeepSpeed starts its ranks over ssh, out of our sight. This has each host start them under a
launcher like ours."""

import functools
import os
import shlex
import sys
from types import ModuleType
from typing import Any

from . import patches, probe


def watch(runners: ModuleType) -> None:
    theirs = runners.PDSHRunner.get_cmd

    @functools.wraps(theirs)
    def get_cmd(self: Any, *args: object, **kwargs: object) -> object:
        commands = theirs(self, *args, **kwargs)
        with probe.contained("following DeepSpeed to its hosts"):
            words = commands[0]
            python = words.index(sys.executable)
            # pdsh would replace %n and its like.
            words.insert(python, _prefix().replace("%", "%%"))
            probe.note(starts=int(self.args.master_port), host=self.args.master_addr)
        return commands

    patches.replace(runners.PDSHRunner, "get_cmd", get_cmd)


def _prefix() -> str:
    """Shell text. On a host that lacks our files, the job runs as it would have."""
    launcher = f"/proc/{os.environ['HANGSCOPE_LAUNCHER_PID']}"
    program = os.readlink(f"{launcher}/exe")
    settings = [entry for entry in _words(f"{launcher}/environ") if entry.startswith("HANGSCOPE_")]
    arguments = _words(f"{launcher}/cmdline")
    command = shlex.join(["env", *settings, program, *arguments[1 : arguments.index("--")], "--"])
    return f'set --; if [ -x {shlex.quote(program)} ]; then set -- {command}; fi; "$@"'


def _words(path: str) -> list[str]:
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).split("\0")

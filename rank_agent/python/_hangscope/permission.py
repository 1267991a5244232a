"""Lets the agent read this process where Yama allows only ancestors to, as on Ubuntu."""

import os

_PR_SET_PTRACER = 0x59616D61
_YAMA_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"


def let_launcher_read_us() -> None:
    """Names the launcher, and with it all its descendants. Children do not inherit that."""
    launcher = os.environ.get("HANGSCOPE_LAUNCHER_PID")
    if not launcher or not os.path.exists(_YAMA_SCOPE):
        return
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int] + 4 * [ctypes.c_ulong]

    def name_launcher() -> None:
        prctl(_PR_SET_PTRACER, int(launcher), 0, 0, 0)

    name_launcher()
    os.register_at_fork(after_in_child=name_launcher)

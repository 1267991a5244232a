"""Several hosts on one machine. Each is a set of namespaces that ends with the process holding it,
and has its own name, addresses, /etc/hosts and list of jobs. They share the home folder.

Host N has 10.1.0.N on eth1 and 10.2.0.N on eth2. No route leads anywhere else.
"""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import Site

NAMES = ("node-a", "node-b", "node-c")


class Namespaces:
    def __init__(self):
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline(), "unshare failed"
        self.pid = self.holder.pid
        self.enter = [shutil.which("nsenter"), f"--target={self.pid}", "--net", "--uts", "--mount"]

    def shell(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)

    def processes(self):
        """All that were started here, even if they have detached, as Slurm's and MPI's do."""
        ours = os.readlink(f"/proc/{self.pid}/ns/net")
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(folder / "ns/net") == ours and folder.name != str(self.pid):
                    found[int(folder.name)] = (folder / "exe").readlink().name
        return found

    def signal_all(self, number):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def close(self):
        self.signal_all(signal.SIGKILL)
        self.holder.communicate()


class Host(Site):
    def __init__(self, folder, number, switch):
        super().__init__(folder / NAMES[number - 1])
        self.folder.mkdir()
        self.name = self.folder.name
        self.key = folder / "home/.config/hangscope/key"
        self.key.parent.parent.mkdir(parents=True, exist_ok=True)
        self.env |= {"HOME": str(folder / "home"), "GLOO_SOCKET_IFNAME": "eth1"}
        self.namespaces = Namespaces()
        for network in (1, 2):
            switch.shell(f"""
                ip link add h{number}n{network} master net{network} up \
                    type veth peer name eth{network} netns {self.namespaces.pid}""")
        self.set_names("".join(f"10.1.0.{i} {name}\n" for i, name in enumerate(NAMES, 1)))
        self.namespaces.shell(f"""
            hostname {self.name}
            mount --bind {self.folder}/hosts /etc/hosts
            ip address add 10.1.0.{number}/24 dev eth1
            ip address add 10.2.0.{number}/24 dev eth2
            for link in lo eth1 eth2; do ip link set $link up; done""")
        self.number = number

    def add_ipv6(self):
        self.namespaces.shell(f"ip address add fd01::{self.number}/64 dev eth1 nodad")

    def set_names(self, lines):
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n" + lines)

    def keep_own_home(self):
        self.namespaces.shell(f"mount -t tmpfs home {self.env['HOME']}")

    def _inside(self, program):
        return [*self.namespaces.enter, "env", f"--chdir={self.folder}", self.programs / program]

    def start(self, program, *arguments, **options):
        return super().start(*self._inside(program), *arguments, **options)

    def run(self, program, *arguments, **options):
        return super().run(*self._inside(program), *arguments, **options)


@contextlib.contextmanager
def several_hosts(folder, count):
    trial = "unshare --net --uts --mount ip link add type veth"
    if (result := subprocess.run(trial, shell=True, capture_output=True, text=True)).returncode:
        pytest.skip(f"network namespaces cannot be made here: {result.stderr.strip()}")
    with contextlib.ExitStack() as stack:
        switch = stack.enter_context(contextlib.closing(Namespaces()))
        switch.shell("for name in net1 net2; do ip link add $name up type bridge; done")
        hosts = [Host(folder, number, switch) for number in range(1, count + 1)]
        for host in hosts:
            stack.callback(host.namespaces.close)
            stack.enter_context(host)
        yield hosts

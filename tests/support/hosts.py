"""A real Greenplum cluster of several hosts on this machine, from the programs of the server under test.

A host is a set of namespaces: its own name, processes, network, /tmp, extension directory and pgkeras prefix. Each pair
of hosts is joined by a veth link, and nothing else can reach them but through the coordinator's Unix socket.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from itertools import combinations
from pathlib import Path

from psycopg2.extensions import make_dsn

from pgkeras.cli.account import server_account
from tests.support.command import CHECKOUT
from tests.support.database import Database
from tests.support.server import create_extension, server_bin

PREFIX = "/tmp/prefix"
_DATA = "/tmp/data"
_PORT = 5432
_MAKE = ["make", "-s", "-C", str(CHECKOUT), f"PYTHON={sys.executable}"]
_UNSHARE = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
# gpstart leaves these in the server's environment, for Greenplum's own Python 2.
GREENPLUM_PATH = {"PYTHONHOME": "/no/greenplum/ext/python", "PYTHONPATH": "/no/greenplum/lib/python"}


def obstacle():
    """Why such a cluster cannot be made here, if it cannot."""
    if os.geteuid() != 0:
        return "only root may make network and mount namespaces"
    if any(Path(path).resolve().is_relative_to("/tmp") for path in (CHECKOUT, server_bin(), sys.executable)):
        return "the checkout or a program lies under /tmp, which each host has for itself"
    trial = subprocess.run(["env", *_UNSHARE, "ip", "link", "add", "type", "veth"], capture_output=True, text=True)
    return f"namespaces with veth links are not allowed here: {trial.stderr.strip()}" if trial.returncode else None


class Host:
    """The coordinator is content -1. Everything on a host ends when its first process's input closes."""

    def __init__(self, content, shared):
        self.content = content
        self.name = "coordinator" if content < 0 else f"host{content}"
        self.address = f"192.168.77.{content + 2}"
        self._shared = shared
        command = [*_UNSHARE, "bash", "-c", "echo; cat; true"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self._first = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text().strip()

    def close(self):
        self._holder.communicate()

    def run(self, script, as_server=False, **variables):
        user = server_account()
        identity = [f"--setuid={user.pw_uid}", f"--setgid={user.pw_gid}"] if as_server else []
        command = ["nsenter", f"--target={self._first}", "-n", "-m", "-u", "-i", "-p", *identity, "bash", "-ec", script]
        if as_server:
            libraries = str(server_bin().parent / "lib")
            environment = {"PATH": f"{server_bin()}:{os.defpath}", "LD_LIBRARY_PATH": libraries, "PGDATA": _DATA}
        else:
            environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        done = subprocess.run(command, env={**environment, **variables}, capture_output=True, text=True)
        assert done.returncode == 0, f"{self.name}: {script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def set_up(self, template):
        extensions = shlex.quote(str(_extension_directory()))
        self.run(
            f"""hostname {self.name}; ip link set lo up; ip address add {self.address}/32 dev lo
            mount -t tmpfs tmpfs /tmp; mount -t tmpfs tmpfs /dev/shm
            cp -a {extensions} /tmp/extension; rm /tmp/extension/pgkeras*; mount --bind /tmp/extension {extensions}
            cp -a {template} {_DATA}; echo gp_dbid={self.content + 2} > {_DATA}/internal.auto.conf"""
        )

    def link(self, other):
        self.run(f"ip link add {other.name} type veth peer name {self.name}")
        namespace = f"/proc/{other._first}/ns/net"
        move = ["nsenter", f"--target={self._first}", "-n", "ip", "link", "set", self.name, "netns", namespace]
        subprocess.run(move, check=True)
        for near, far in (self, other), (other, self):
            near.run(f"ip link set {far.name} up; ip route add {far.address} dev {far.name} src {near.address}")

    def install(self):
        """As an administrator would, in a shell that has read greenplum_path.sh."""
        library = Path((_extension_directory() / "pgkeras.library").read_text().strip())
        worker = json.loads((library / "pgkeras.json").read_text())["worker_python"]
        options = [f"PG_CONFIG={server_bin() / 'pg_config'}", f"PREFIX={PREFIX}", f"WORKER_PYTHON={worker}"]
        self.run(shlex.join([*_MAKE, "install", *options]), **GREENPLUM_PATH)

    def start(self, options=""):
        sockets = self._shared if self.content < 0 else "/tmp"
        options += f" -F -p {_PORT} -h {self.address} -k {sockets} -c gp_contentid={self.content}"
        self.run(
            f"pg_ctl start -w -l /tmp/log -o {shlex.quote(options)} > /dev/null",
            as_server=True,
            PGOPTIONS="-c gp_session_role=utility",
            **GREENPLUM_PATH,
        )

    def workers(self):
        """Their process ids on this host."""
        return self.run("pgrep -x 'pgkeras [0-9]+' || true").split()

    def network_bytes(self):
        """Sent and received on its links, by the kernel's count."""
        lines = Path(f"/proc/{self._first}/net/dev").read_text().splitlines()[2:]
        counts = {name.strip(): fields.split() for name, _, fields in (line.partition(":") for line in lines)}
        return sum(int(fields[0]) + int(fields[8]) for name, fields in counts.items() if name != "lo")


class Hosts:
    def __init__(self, hosts, shared):
        self.coordinator, *self.segments = hosts
        self.dsn = make_dsn(host=str(shared), port=_PORT, user="gpadmin", dbname="postgres")

    def connect(self):
        return closing(Database(self.dsn, "public"))


@contextmanager
def several_hosts(segments):
    """A coordinator, and one segment on each other host, with pgkeras installed on all and created in `postgres`."""
    _fetch_the_commands_dependencies()
    user = server_account()
    with ExitStack() as stack:
        shared = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pgkeras-", dir="/var/tmp")))
        os.chown(shared, user.pw_uid, user.pw_gid)
        hosts = [stack.enter_context(closing(Host(content, shared))) for content in range(-1, segments)]
        _make_template(hosts, shared / "template")
        for host in hosts:
            host.set_up(shared / "template")
        for one, other in combinations(hosts, 2):
            one.link(other)
        for host in reversed(hosts):
            host.install()
            host.start("-E" if host.content < 0 else "")
        cluster = Hosts(hosts, shared)
        with cluster.connect() as db:
            create_extension(db)
        yield cluster


def _fetch_the_commands_dependencies():
    """`make install` would, but no host reaches a package index."""
    command = [sys.executable, "-m", "pgkeras.cli.bootstrap", "pgkeras.cli", "--help"]
    subprocess.run(command, cwd=CHECKOUT / "plpython", check=True, capture_output=True)


def _make_template(hosts, template):
    """One data directory that knows the whole cluster, of which each host gets a copy."""
    rows = ", ".join(
        f"({host.content + 2}, {host.content}, 'p', 'p', 'n', 'u', {_PORT}, '{host.name}', '{host.address}', '{_DATA}')"
        for host in hosts
    )
    hosts[0].run(
        f"""initdb -D {template} -U gpadmin -A trust -E UTF8 --locale=C -N --max_connections=50 --shared_buffers=32MB
        echo 'host all all 192.168.77.0/24 trust' >> {template}/pg_hba.conf
        postgres --single -D {template} -F -O -c exit_on_error=on -c gp_session_role=utility -c gp_dbid=1 \\
            -c gp_contentid=-1 postgres <<< "INSERT INTO gp_segment_configuration VALUES {rows}" """,
        as_server=True,
    )


def _extension_directory():
    shared = subprocess.check_output([server_bin() / "pg_config", "--sharedir"], text=True).strip()
    return Path(shared, "extension")

"""Watching a connection from outside: a statement as it runs, and the processes behind it."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg2
import pytest

PATIENCE = 120
"""Seconds after which a test gives up waiting. Generous, because tests share the processor."""

COUNT_WORKERS = """CREATE FUNCTION pg_temp.workers() RETURNS int LANGUAGE plpython3u AS $$
import contextlib, os, pathlib
count = 0
for file in pathlib.Path("/proc").glob("[0-9]*/comm"):
    with contextlib.suppress(OSError):
        count += file.read_text().split() == ["pgkeras", str(os.getpid())]
return count
$$"""
"""The function counts the dedicated workers of the backend that runs it, on any host."""


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return result


@contextmanager
def running(db, sql):
    """The future of a statement: its error, or None. The statement is cancelled if it outlasts the block."""

    def run():
        try:
            db.run(sql)
        except psycopg2.Error as error:
            return error
        return None

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        try:
            yield future
        finally:
            if not future.done():
                db.connection.cancel()


def is_training(observer, db):
    sql = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND application_name LIKE 'pgkeras epoch%%'"
    return observer.value(sql, [db.connection.info.backend_pid])


def is_waiting_for_a_lock(observer, db):
    sql = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"
    return observer.value(sql, [db.connection.info.backend_pid])


def require_local(db):
    """Skips unless the server's processes are in this /proc, and ours to look into. Needs a superuser."""
    db.run(
        """DO LANGUAGE plpython3u $$
import os
plpy.warning("%s %s %d;" % (os.uname().nodename, os.readlink("/proc/self/ns/pid"), os.getuid()))
$$"""
    )
    host, namespace, user = db.notices.pop().partition(";")[0].split()[-3:]
    if (host, namespace) != (os.uname().nodename, os.readlink("/proc/self/ns/pid")):
        pytest.skip("the server is on another host or in a container, so its processes cannot be seen")
    if os.geteuid() not in (0, int(user)):
        pytest.skip("the server's processes belong to another user")


def status(pid):
    """The fields of /proc/PID/status; none if the process has ended."""
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        fields = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        if fields["State"][0] not in "ZX":
            return fields
    return {}


def megabytes(pid):
    """Resident memory that is the process's own: not the server's shared buffers, nor mapped libraries."""
    return int(status(pid)["RssAnon"].split()[0]) / 1024


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def has_tensorflow(pid):
    with suppress(OSError):
        return "libtensorflow" in Path(f"/proc/{pid}/maps").read_text()


class Processes:
    """The backends of one connection, which must be idle now, and whatever workers they have later."""

    def __init__(self, db):
        self.backend = db.connection.info.backend_pid
        # Greenplum starts and ends a connection's segment processes as it goes, and names the session in their titles.
        self._title = db.is_greenplum and (f" {db.connection.info.dbname} ", f" con{db.value('SHOW gp_session_id')} ")

    def _is_backend(self, pid):
        with suppress(OSError):
            if self._title and pid:
                title = Path(f"/proc/{pid}/cmdline").read_text()
                return all(part in title for part in self._title)
        return pid == self.backend

    def workers(self):
        names = {int(pid): status(pid).get("Name", "") for pid in os.listdir("/proc") if pid.isdigit()}
        owners = {pid: int(named[1]) for pid, name in names.items() if (named := re.fullmatch(r"pgkeras (\d+)", name))}
        return [pid for pid, backend in owners.items() if self._is_backend(backend)]

    def kill_workers(self):
        workers = self.workers()
        for pid in workers:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return workers


def shared_workers(db):
    return _daemons(db, b"shared")


def fork_servers(db):
    """A dedicated worker has its fork server's command line, but another name."""
    return [pid for pid in _daemons(db, b"forks") if not status(pid).get("Name", "pgkeras ").startswith("pgkeras ")]


def _daemons(db, role):
    """Those of a PostgreSQL server, whose command line names its postmaster."""
    postmaster = status(db.connection.info.backend_pid)["PPid"]
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if file.read_bytes().split(b"\0")[3:5] == [role, postmaster.encode()]:
                found.append(int(file.parent.name))
    return found


def wait_for_end(pids):
    wait_until(lambda: not any(map(status, pids)), 20)

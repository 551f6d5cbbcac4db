"""A server that a test may crash, follow with a standby or configure: the programs under test, and its own data."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg2
from psycopg2.extensions import make_dsn

from pgkeras.cli.account import server_account
from pgkeras.cli.scripts import find_library
from tests.support.database import Database
from tests.support.server import create_extension, server_bin
from tests.support.watching import wait_until

SECRET = "not-for-workers"
# As a container's process 1 does, the postmaster inherits every orphan below it (PR_SET_CHILD_SUBREAPER).
_ADOPTING = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); "
_AS_USER = "os.setgroups([]); os.setgid({0.pw_gid}); os.setuid({0.pw_uid}); "
_RUN = "os.execv(sys.argv[1], sys.argv[1:])"


class Throwaway:
    """Listens only on a socket in its own directory."""

    def __init__(self, directory):
        self.directory = directory
        self.data = directory / "data"
        self.scratch = directory / "scratch"
        self.temporary = directory / "tmp"
        self.dsn = make_dsn(host=str(directory), port=5432, user="postgres", dbname="postgres")
        self._owner = server_account() if os.geteuid() == 0 else None  # PostgreSQL refuses root.
        self._connections = []
        self._postmaster = None
        self.scratch.mkdir()
        self.temporary.mkdir()
        for path in (directory, self.scratch, self.temporary) if self._owner else ():
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def run(self, program, *arguments):
        assert self._spawn(program, *arguments).wait() == 0, self.log()

    def start(self, *options, under=()):
        """`under` is a command that turns into the program which follows it, as unshare does."""
        arguments = "-F", "-h", "", "-p", 5432, "-k", self.directory, *options
        self._postmaster = self._spawn("postgres", *arguments, under=under)
        self.wait_until_ready()

    def wait_until_ready(self):
        def is_ready():
            assert self._postmaster.poll() is None, self.log()
            with suppress(psycopg2.Error), closing(Database(self.dsn)):
                return True

        wait_until(is_ready)

    def connect(self):
        self._connections.append(Database(self.dsn, "public"))
        return self._connections[-1]

    def disconnect(self):
        while self._connections:
            self._connections.pop().close()

    def log(self):
        return (self.directory / "log").read_text()

    def install(self):
        """Creates the extension, and points its functions at a copy of the library that has its own pgkeras.json."""
        shared = Path(subprocess.check_output([server_bin() / "pg_config", "--sharedir"], text=True).strip())
        library = (shared / "extension" / "pgkeras.library").read_text().strip()
        self.library = shutil.copytree(library, self.directory / "library")
        self._installed = json.loads((self.library / "pgkeras.json").read_text())
        self.configure()
        with closing(Database(self.dsn)) as db:
            create_extension(db)
            sql = "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE prosrc LIKE '%from pgkeras%'"
            for definition in db.column(sql):
                db.run(definition.replace(find_library(library), find_library(self.library)))

    def configure(self, **settings):
        """Workers get `scratch` as their temporary directory, where a test can see what they leave."""
        variables = {"worker_environment": {"TMPDIR": str(self.scratch)}}
        (self.library / "pgkeras.json").write_text(json.dumps({**self._installed, **variables, **settings}))

    def stop(self):
        self.disconnect()
        if self._postmaster:
            self._postmaster.send_signal(signal.SIGQUIT)
            self._postmaster.wait()

    def _spawn(self, program, *arguments, under=()):
        launcher = _ADOPTING + (_AS_USER.format(self._owner) if self._owner else "") + _RUN
        variables = {"PATH": f"{server_bin()}:{os.defpath}", "PGDATA": str(self.data), "PGPASSWORD": SECRET}
        variables["TMPDIR"] = str(self.temporary)
        with (self.directory / "log").open("a") as log:
            command = [*under, sys.executable, "-c", launcher, server_bin() / program, *map(str, arguments)]
            return subprocess.Popen(command, env=variables, cwd="/", stdout=log, stderr=log)


@contextmanager
def throwaway_server(standby_of=None, under=(), **settings):
    # Not under pytest's tmp_path, which the server's user cannot enter.
    with tempfile.TemporaryDirectory(prefix="pgkeras-") as directory:
        server = Throwaway(Path(directory))
        try:
            if standby_of:
                server.run("pg_basebackup", "-d", standby_of.dsn, "-D", server.data, "-RN", "--checkpoint=fast")
            else:
                server.run("initdb", "--username=postgres", "--auth=trust", "--locale=C", "--encoding=UTF8", "-N")
            server.start(*(f"--{name}={value}" for name, value in settings.items()), under=under)
            if not standby_of:
                server.install()
            yield server
        finally:
            server.stop()

"""A PostgreSQL from conda-forge that belongs to one user and one copy of pgkeras."""

from __future__ import annotations

import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg2
from psycopg2.errors import DependentObjectsStillExist

from pgkeras.cli import environments, installation
from pgkeras.cli.account import server_account
from pgkeras.cli.locations import SOURCE, build_once, changing, default_prefix, fingerprint
from pgkeras.cli.process import CommandError, run, say
from pgkeras.cli.scripts import EARLIER_RELEASES, INSTALL_SCRIPT
from pgkeras.cli.target import OLDEST_POSTGRESQL, Target

VERSIONS = range(OLDEST_POSTGRESQL, 19)
OLDEST_WITH_PGVECTOR = 14  # conda-forge has pgvector from this release of PostgreSQL on.


class PrivateServer:
    """A server that listens only on a socket, in a directory that no other user can enter."""

    def __init__(self, version: int) -> None:
        self.version = version
        self.prefix = default_prefix()
        self.directory = self.prefix / "servers" / f"{fingerprint(str(SOURCE))}-{version}"
        # Each copy of pgkeras needs its own extension directory. The programs are hard links into one cache.
        self.software = self.directory / "software"
        self.bin = self.software / "bin"
        self.state = self.directory / "state"
        self.data = self.state / "data"
        self.log = self.state / "log"
        self.dsn = f"postgresql://postgres@:5432/postgres?host={quote(str(self.state))}"

    def start(self, worker_python: Path) -> None:
        """Install what is missing or has changed, and start the server unless it is running."""
        with changing(self.directory):
            build_once(self.software, self._install_software)
            target = self._target()
            installation.install(target, installation.choose_library(target, self.prefix), worker_python)
            build_once(self.state, self._create_cluster)
            self._give_to_server_account()
            if not self.is_running():
                try:
                    run(self.bin / "pg_ctl", "start", "--wait", "--log", self.log, **self._as_server_user())
                except CommandError:
                    last_lines = self.log.read_text(errors="replace").splitlines()[-5:]
                    raise CommandError(
                        "\n".join([f"the server did not start. {self.log} ends:", *last_lines])
                    ) from None

    def create_extension(self) -> None:
        """Create the extension in the DSN's database, and again whenever its script has changed."""
        script = (self._target().extension_directory / INSTALL_SCRIPT).read_bytes()
        created_from = self.directory / "created-from.sql"
        with changing(self.directory), closing(psycopg2.connect(self.dsn)) as connection:
            cursor = connection.cursor()
            cursor.execute(
                "SELECT extnamespace::regnamespace::text, extversion FROM pg_extension WHERE extname = 'pgkeras'"
            )
            schema, version = cursor.fetchone() or ("public", None)
            if version and created_from.exists() and created_from.read_bytes() == script:
                return
            try:
                if version in EARLIER_RELEASES:
                    cursor.execute("ALTER EXTENSION pgkeras UPDATE")
                else:
                    cursor.execute("DROP EXTENSION IF EXISTS pgkeras")
                    cursor.execute(f"CREATE EXTENSION pgkeras SCHEMA {schema} CASCADE")
            except DependentObjectsStillExist as error:
                say(f"The database keeps the earlier SQL functions, because {error.diag.message_detail}")
                return
            connection.commit()
            created_from.write_bytes(script)

    def is_running(self) -> bool:
        if not self.data.exists():
            return False
        status = subprocess.run([self.bin / "pg_ctl", "status"], capture_output=True, **self._as_server_user())
        return status.returncode == 0

    def stop(self) -> None:
        if self.is_running():
            run(self.bin / "pg_ctl", "stop", "--wait", "--mode=fast", **self._as_server_user())
            say(f"Stopped PostgreSQL {self.version}")

    def delete(self) -> None:
        if self.directory.exists():
            with changing(self.directory):
                if self.data.exists() and (library := installation.installed_library(self._target())):
                    installation.uninstall(self._target(), library)
                shutil.rmtree(self.directory)
            say(f"Deleted {self.directory}")

    def _target(self) -> Target:
        return Target.describe(str(self.bin / "pg_config"))

    def _install_software(self, directory: Path) -> None:
        say(f"Installing PostgreSQL {self.version} from conda-forge")
        specs = [f"postgresql-plpython={self.version}", environments.PYTHON]
        if self.version >= OLDEST_WITH_PGVECTOR:
            specs.append("pgvector")
        environments.install_conda_packages(self.prefix, directory, *specs)

    def _create_cluster(self, state: Path) -> None:
        state.chmod(0o700)
        if os.geteuid() == 0:
            account = server_account()
            os.chown(state, account.pw_uid, account.pw_gid)
        arguments = ["--username=postgres", "--auth-local=trust", "--auth-host=reject", "--locale=C.UTF-8", "--no-sync"]
        run(self.bin / "initdb", *arguments, **self._as_server_user())
        socket_directory = str(state).replace("\\", "\\\\").replace("'", "''").replace('"', '""')
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = ''\nunix_socket_directories = '\"{socket_directory}\"'\n")

    def _give_to_server_account(self) -> None:
        """Hand the server's files to the server account, since release 0.2.0 ran root's server as nobody."""
        if os.geteuid() != 0 or self.directory.stat().st_uid != 0:
            return
        account, owner = server_account(), self.state.stat().st_uid
        if owner == account.pw_uid:
            return
        say(f'Moving the private server to the system account "{account.pw_name}"')
        self.stop()
        tablespaces = [link.resolve() for link in self.data.glob("pg_tblspc/*") if link.exists()]
        # The state directory changes last, so an interrupted move starts again. Only the earlier account's own files
        # change hands, so it gains nothing by leaving links there.
        new_owner = f"{account.pw_uid}:{account.pw_gid}"
        run("chown", "--recursive", "--no-dereference", f"--from={owner}", new_owner, *tablespaces, self.state)

    def _as_server_user(self) -> dict[str, Any]:
        # PL/Python looks for its standard library beside the first python3 on PATH.
        variables = {"PATH": f"{self.bin}:{os.defpath}", "PGDATA": str(self.data), "LANG": "C.UTF-8"}
        options: dict[str, Any] = {"env": variables, "cwd": "/"}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            owner = self.state.stat()
            options.update(user=owner.st_uid, group=owner.st_gid, extra_groups=[])
        return options

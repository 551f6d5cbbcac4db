"""The system account under which root runs a private server, since PostgreSQL refuses to run as root."""

from __future__ import annotations

import pwd
import shutil
from contextlib import suppress

from pgkeras.cli.locations import changing, default_prefix
from pgkeras.cli.process import CommandError, run, say

NAME = "pgkeras-server"


def server_account() -> pwd.struct_passwd:
    """Create the account on first use. Any process of a shared account, such as nobody, could read the data."""
    with changing(default_prefix() / "account"):
        with suppress(KeyError):
            return pwd.getpwnam(NAME)
        useradd = shutil.which("useradd", path="/usr/sbin:/sbin:/usr/bin")
        if useradd is None:
            raise CommandError(
                f'root\'s private server needs the system account "{NAME}", and this host has no useradd',
                "Create that account, or run pgkeras as another user than root.",
            )
        say(f'Creating the system account "{NAME}", which cannot log in')
        run(useradd, "--system", "--user-group", "--home-dir=/nonexistent", "--shell=/bin/false", NAME)
        return pwd.getpwnam(NAME)

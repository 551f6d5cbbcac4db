"""`pgkeras demo`"""

import os
import subprocess
from argparse import ArgumentParser, Namespace

from pgkeras.cli import environments, options
from pgkeras.cli.locations import SOURCE
from pgkeras.cli.private_server import VERSIONS
from pgkeras.cli.process import CommandError


def configure(parser: ArgumentParser) -> None:
    options.add_private_server(parser)


def run(arguments: Namespace) -> None:
    server = options.start_private_server(arguments)
    server.create_extension()
    psql = [str(server.bin / "psql"), server.dsn]
    script = SOURCE / "examples" / "quickstart.sql"
    variables = {**os.environ, "PENGUINS_CSV": str(environments.penguins_csv(server.prefix))}
    command = [*psql, "--no-psqlrc", "--quiet", "--pset=pager=off"]
    # When psql reads standard input, it does not put the script's path before every NOTICE.
    if subprocess.run(command, input=script.read_bytes(), env=variables).returncode:
        raise CommandError(f"{script} failed", f"The server's log is {server.log}")
    from_make = "MAKELEVEL" in os.environ
    program = "make" if from_make else "pgkeras"
    version = f" {'PG_VERSION=' if from_make else '--pg-version '}{server.version}"
    print("The server is still running, with these tables and the model in it.")
    print(f"  Open psql:  {program} psql{'' if server.version == VERSIONS[-1] else version}")
    print(f"  Connect to: {server.dsn}")
    print(f"  Stop it:    {program} stop")

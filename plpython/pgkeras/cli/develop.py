"""The Makefile's targets for people who work on pgkeras: programs run in the development environment."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from pgkeras.cli import environments, options, scripts
from pgkeras.cli.locations import default_prefix
from pgkeras.cli.process import become, reporting_failures, say


def server_variables(arguments: argparse.Namespace) -> dict[str, str]:
    if os.environ.get("PGKERAS_TEST_DSN"):
        return {}
    server = options.start_private_server(arguments)
    return {"PGKERAS_TEST_DSN": server.dsn, "PG_CONFIG": str(server.bin / "pg_config")}


def pgspot(programs: Path) -> bool:
    """Whether every script passes, as it would be installed."""
    passed = True
    for name, text in scripts.extension_files(Path("/library")).items():
        if name != scripts.CONTROL_FILE:
            say(f"pgspot {name}")
            passed &= subprocess.run([programs / "pgspot"], input=text.encode()).returncode == 0
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="develop")
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("pgspot", help="check the extension's scripts")
    actions.add_parser("exec", help="run a program").add_argument("program", nargs="+")
    with_server = actions.add_parser("run", help="run a program with PGKERAS_TEST_DSN set")
    with_server.add_argument("program", nargs="+")
    options.add_private_server(with_server)
    arguments = parser.parse_args()

    variables = server_variables(arguments) if arguments.action == "run" else {}
    programs = environments.development_bin(default_prefix())
    if arguments.action == "pgspot":
        sys.exit(not pgspot(programs))
    become(*arguments.program, variables={**variables, "PATH": f"{programs}:{os.environ['PATH']}"})


if __name__ == "__main__":
    with reporting_failures():
        main()

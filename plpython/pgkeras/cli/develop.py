"""The Makefile's targets for people who work on pgkeras: programs run in the development environment."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from pgkeras.cli import environments, options, scripts
from pgkeras.cli.locations import default_prefix
from pgkeras.cli.process import become, reporting_failures

UNREAD_BODY = "Unknown function language: plpython3u"


def server_variables(arguments: argparse.Namespace) -> dict[str, str]:
    if os.environ.get("PGKERAS_TEST_DSN"):
        return {}
    server = options.start_private_server(arguments)
    return {"PGKERAS_TEST_DSN": server.dsn, "PG_CONFIG": str(server.bin / "pg_config")}


def passes_pgspot(programs: Path, name: str, script: str) -> bool:
    # PS005 asks every function for a search_path, but the public ones must see their caller's to find its tables.
    # pgspot still checks that their bodies qualify every name.
    command = [str(programs / "pgspot"), "--ignore=PS005"]
    if name != scripts.INSTALL_SCRIPT:
        # PS002 forbids CREATE OR REPLACE. The server refuses it on a function that is not the extension's.
        command.append("--ignore=PS002")
    # pgspot drops the quotes of a parameter's name, and then cannot parse a reserved word.
    script = script.replace('"to" ', "to_ ").replace('"precision" ', "precision_ ")
    done = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True)
    # pgspot also fails on each body that it cannot read, and those are Python.
    lines = done.stdout.splitlines()
    reported = [line for line in lines if line and line != UNREAD_BODY]
    print(*reported, sep="\n")
    return reported == [f"Errors: 0 Warnings: 0 Unknown: {lines.count(UNREAD_BODY)}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="develop")
    parser.add_argument("--bench", action="store_true", help="use an environment that has the benchmarks' packages too")
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("pgspot", help="check the extension's scripts")
    actions.add_parser("exec", help="run a program").add_argument("program", nargs="+")
    with_server = actions.add_parser("run", help="run a program with PGKERAS_TEST_DSN set")
    with_server.add_argument("program", nargs="+")
    options.add_private_server(with_server)
    arguments = parser.parse_args()

    variables = server_variables(arguments) if arguments.action == "run" else {}
    programs = environments.development_bin(default_prefix(), arguments.bench)
    if arguments.action == "pgspot":
        files = scripts.extension_files(Path("/library"))
        sys.exit(not all(passes_pgspot(programs, name, files[name]) for name in files if name.endswith(".sql")))
    become(*arguments.program, variables={**variables, "PATH": f"{programs}:{os.environ['PATH']}"})


if __name__ == "__main__":
    with reporting_failures():
        main()

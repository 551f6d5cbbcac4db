"""The command's arguments, its connection options, and the wheel that carries it."""

import os
import subprocess
import sys

import pytest
from psycopg2.extensions import parse_dsn
from uv import find_uv_bin

from pgkeras import __version__
from pgkeras.cli.diagnosis import MUST_AGREE, host_problems
from pgkeras.cli.main import COMMANDS
from tests.support.command import CHECKOUT, pgkeras


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert pgkeras(command, "--help").stdout.startswith(f"usage: pgkeras {command}")


@pytest.mark.parametrize(
    "arguments", [[], ["fit"], ["start", "--pg-version=12"], ["demo", "--gpu", "--worker-python=x"]]
)
def test_wrong_arguments_get_the_usage(arguments):
    assert pgkeras(*arguments, status=2).stderr.startswith("usage: pgkeras")


def test_a_connection_comes_from_options_or_from_libpqs_variables(db):
    info = db.connection.info
    variables = {"PGPASSWORD": parse_dsn(db.dsn).get("password", os.environ.get("PGPASSWORD", ""))}
    options = ["-h", info.host, "-p", info.port, "-U", info.user]
    assert "No problems" in pgkeras("doctor", *options, "-d", info.dbname, variables=variables).stdout
    variables["PGDATABASE"] = "no such database"
    assert '"no such database"' in pgkeras("doctor", *options, variables=variables, status=1).stderr


def test_a_malformed_dsn_is_one_message():
    assert 'invalid connection option "colour"' in pgkeras("doctor", "colour=blue", status=1).stderr


def host(segment, **differences):
    versions = dict.fromkeys(MUST_AGREE, "1")
    return {"segment": segment, "host": f"h{segment + 1}", "problem": None, "fix": None, **versions, **differences}


def test_hosts_that_differ_are_named():
    assert host_problems([host(-1), host(0), host(1)]) == []
    (problem,) = host_problems([host(-1), host(0), host(1, keras="2")])
    assert problem.what == "hosts differ in keras: 1 on h0, h1 (segment 0); 2 on h2 (segment 1)"


def test_a_problem_that_hosts_share_is_told_once():
    broken = {"problem": "no worker", "fix": "install it", "keras": None}
    problems = host_problems([host(-1), host(0, **broken), host(1, **broken)])
    assert problems == [("h1 (segment 0), h2 (segment 1): no worker", "install it")]


def test_the_wheel_installs_the_same_extension_as_the_checkout(tmp_path):
    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments, "--python", sys.executable], check=True)

    def files(python_path):
        program = (
            "from pgkeras.cli import locations, scripts; print(locations.SOURCE);"
            "print(scripts.extension_files('/library'), (locations.SOURCE / 'pyproject.toml').read_text());"
            "print(sorted(f.name for d in ('constraints', 'examples') for f in (locations.SOURCE / d).glob('*.*')))"
        )
        output = subprocess.check_output([sys.executable, "-c", program], env={"PYTHONPATH": python_path}, text=True)
        return output.split("\n", 1)

    uv("build", CHECKOUT, "--out-dir", tmp_path)
    site = tmp_path / "site"
    uv("pip", "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl"))

    source, carried = files(site)
    assert source.startswith(str(site))
    assert carried == files(CHECKOUT / "plpython")[1]
    version = subprocess.check_output([site / "bin" / "pgkeras", "--version"], env={"PYTHONPATH": site}, text=True)
    assert version == f"pgkeras {__version__}\n"

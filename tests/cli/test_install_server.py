"""The private server, upgrades and the doctor, on a server of this module's own that it is free to break."""

import json
import os
import pwd
import re
import stat
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from psycopg2.extensions import make_dsn, parse_dsn

from pgkeras import __version__
from tests.support.command import copy_of_checkout, pgkeras
from tests.support.database import Database
from tests.support.soak import soak_only

ANSWER_SQL = """
CREATE FUNCTION answer() RETURNS text LANGUAGE plpython3u AS $$
@find_library@
from pgkeras.answer import ANSWER
return ANSWER
$$;
"""


class Sandbox:
    def __init__(self, directory):
        self.source = copy_of_checkout(directory)
        self.dsn = self.start()
        self.extensions = Path(self.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")) / "extension"
        self.library = Path((self.extensions / "pgkeras.library").read_text().strip())

    def pgkeras(self, *arguments, **options):
        return pgkeras(*arguments, source=self.source, **options)

    def start(self):
        return self.pgkeras("start").stdout.splitlines()[-1]

    def value(self, sql, **parameters):
        with closing(Database(make_dsn(self.dsn, **parameters))) as database:
            return database.value(sql)

    def problems(self, **parameters):
        return self.pgkeras("doctor", make_dsn(self.dsn, **parameters), status=1).stdout


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout with a space")
    try:
        yield Sandbox(directory)
    finally:
        pgkeras("stop", "--delete", source=directory)


@contextmanager
def hidden(file):
    aside = file.rename(file.with_name("hidden"))
    try:
        yield
    finally:
        aside.rename(file)


def test_only_the_owner_can_reach_the_private_server(sandbox):
    assert sandbox.value("SHOW listen_addresses") == ""
    socket_directory = Path(parse_dsn(sandbox.dsn)["host"])
    assert sandbox.value("SHOW unix_socket_directories") == f'"{socket_directory}"'
    assert stat.S_IMODE(socket_directory.stat().st_mode) == 0o700


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's server runs as another user")
def test_root_s_server_is_closed_to_nobody_even_if_it_once_ran_as_nobody(sandbox):
    state, nobody = Path(parse_dsn(sandbox.dsn)["host"]), pwd.getpwnam("nobody")
    programs = state.parent / "software" / "bin"

    def as_nobody(program, *arguments):
        identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/", "env": {}}
        return subprocess.run([programs / program, *arguments], capture_output=True, text=True, **identity)

    assert "Permission denied" in as_nobody("psql", sandbox.dsn, "-XAtc", "SELECT 1").stderr
    sandbox.pgkeras("psql", "--", "-Xc", "CREATE TABLE kept AS SELECT 42 AS answer")
    sandbox.pgkeras("stop")
    subprocess.run(["chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", state], check=True)
    as_nobody("pg_ctl", "start", "--wait", "-D", state / "data", "--log", state / "log")
    assert as_nobody("psql", sandbox.dsn, "-XAtc", "SELECT 1").stdout == "1\n"

    assert sandbox.start() == sandbox.dsn
    assert sandbox.value("SELECT answer FROM kept") == 42
    assert "Permission denied" in as_nobody("psql", sandbox.dsn, "-XAtc", "SELECT 1").stderr
    assert {path.lstat().st_uid for path in state.glob("*")} == {pwd.getpwnam("pgkeras-server").pw_uid}


def test_psql_gets_its_arguments(sandbox):
    assert sandbox.pgkeras("psql", "--", "-XAtc", "SELECT 6 * 7").stdout == "42\n"


def accuracy(psql_output):
    return float(re.search(r"^ accuracy +\| +([\d.]+)$", psql_output, re.MULTILINE)[1])


def test_the_demo_is_accurate_and_replaces_its_tables(sandbox):
    sandbox.pgkeras("psql", "--", "-Xc", "CREATE TABLE penguins_holdout (earlier int)")
    output = sandbox.pgkeras("demo").stdout
    assert accuracy(output) >= 0.95
    assert sandbox.dsn in output
    assert sandbox.value("SELECT count(*) FROM penguins_holdout") == 68


@soak_only
def test_the_embeddings_example_learns(sandbox):
    assert accuracy(sandbox.pgkeras("psql", "--", "-Xf", sandbox.source / "examples/embeddings.sql").stdout) >= 0.8


def test_doctor_reports_a_sound_server(sandbox):
    output = sandbox.pgkeras("doctor", sandbox.dsn).stdout
    assert re.search(rf"pgkeras +{__version__}\n", output)
    assert re.search(r"keras +3\.", output)
    assert output.endswith("No problems found.\n")


def test_doctor_finds_the_extension_not_created(sandbox):
    output = sandbox.problems(dbname="template1")
    assert 'not been created in the database "template1"' in output
    assert "CREATE EXTENSION pgkeras" in output


@pytest.mark.parametrize(
    ("file", "fix"), [("plpython3u.control", "postgresql-plpython3-18"), ("pgkeras.control", "pgkeras install")]
)
def test_doctor_finds_missing_software(sandbox, file, fix):
    with hidden(sandbox.extensions / file):
        assert fix in sandbox.problems()


def test_doctor_finds_a_library_that_the_server_cannot_read(sandbox):
    sandbox.library.chmod(0)
    try:
        assert re.search(f'cannot read the library ".*{sandbox.library.name}"', sandbox.problems())
    finally:
        sandbox.library.chmod(0o755)


def test_doctor_finds_a_worker_that_the_server_cannot_run(sandbox, tmp_path):
    (sandbox.library / "pgkeras.json").write_text(json.dumps({"worker_python": str(tmp_path / "python")}))
    try:
        assert re.search(f"problem: .*{re.escape(str(tmp_path))}.*\n    fix: .+", sandbox.problems())
    finally:
        sandbox.start()


def test_doctor_names_the_grant_that_a_role_lacks(sandbox):
    sandbox.pgkeras("psql", "--", "-Xc", 'CREATE ROLE "Ada" LOGIN; REVOKE USAGE ON SCHEMA public FROM PUBLIC')
    grant = re.search("As a superuser: (.*)", sandbox.problems(user="Ada"))[1]
    sandbox.pgkeras("psql", "--", "-Xc", grant)
    sandbox.pgkeras("doctor", make_dsn(sandbox.dsn, user="Ada"))


def test_changed_python_and_sql_arrive_without_a_restart(sandbox):
    started = sandbox.value("SELECT pg_postmaster_start_time()")
    (sandbox.source / "sql" / "zz_answer.sql").write_text(ANSWER_SQL)
    for answer in "one", "two":
        (sandbox.source / "plpython/pgkeras/answer.py").write_text(f"ANSWER = {answer!r}")
        assert sandbox.start() == sandbox.dsn
        assert sandbox.value("SELECT answer()") == answer
    assert sandbox.value("SELECT pg_postmaster_start_time()") == started


def test_changed_sql_never_drops_what_depends_on_it(sandbox):
    with closing(Database(sandbox.dsn)) as database:
        database.run("CREATE VIEW hosts AS SELECT host FROM madlib_version()")
        (sandbox.source / "sql" / "zz_comment.sql").write_text("-- a change")
        assert "view hosts depends on" in sandbox.pgkeras("start").stderr
        database.run("DROP VIEW hosts")


def test_an_upgrade_script_brings_a_database_to_the_next_version(sandbox):
    for name in "plpython/pgkeras/__init__.py", "extension/pgkeras.control":
        file = sandbox.source / name
        file.write_text(file.read_text().replace(__version__, "99.0"))
    scripts = sandbox.source / "plpython/pgkeras/cli/scripts.py"
    scripts.write_text(scripts.read_text().replace("EARLIER_RELEASES = (", f'EARLIER_RELEASES = ("{__version__}", '))
    (sandbox.source / "sql" / "zz_answer.sql").write_text(ANSWER_SQL.replace("answer()", "new()"))
    (sandbox.source / "plpython/pgkeras/answer.py").write_text("ANSWER = 'upgraded'")
    pg_config = Path(sandbox.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'")) / "pg_config"
    sandbox.value(
        "CREATE VIEW errors AS SELECT madlib_metrics(i, i + 2.0::float8) FROM generate_series(1, 3) i; SELECT 1"
    )

    sandbox.pgkeras("install", "--pg-config", pg_config)

    assert "fix: ALTER EXTENSION pgkeras UPDATE;" in sandbox.problems()
    assert sandbox.value("ALTER EXTENSION pgkeras UPDATE; SELECT new()") == "upgraded"
    assert sandbox.value("SELECT extversion FROM pg_extension WHERE extname = 'pgkeras'") == "99.0"
    assert sandbox.value("SELECT count(*) FROM pg_proc WHERE proname = 'answer' OR proname ~ '^retired_'") == 0
    assert sandbox.value("SELECT madlib_metrics ->> 'mae' FROM errors") in ("2", "2.0")
    sandbox.value("DROP VIEW errors; SELECT 1")


def test_a_stopped_server_starts_again_with_its_data(sandbox):
    assert sandbox.value("CREATE TABLE sevens AS SELECT 7 AS n; SELECT n FROM sevens") == 7
    sandbox.pgkeras("stop")
    assert "Is the server running" in sandbox.pgkeras("doctor", sandbox.dsn, status=1).stderr
    assert sandbox.start() == sandbox.dsn
    assert sandbox.value("SELECT n FROM sevens") == 7

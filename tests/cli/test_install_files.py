"""What install and uninstall do on disk. A script stands in for pg_config, so that any version can be tried."""

import json
import os
import re
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgkeras import __version__
from pgkeras.cli.locations import build_once
from pgkeras.cli.scripts import find_library
from tests.support.command import CHECKOUT, copy_of_checkout, pgkeras


class Software:
    """The directories of a server's software, with a prefix beside them."""

    def __init__(self, directory, version="17.2", greenplum=False):
        self.extensions = directory / "share" / "extension"
        self.extensions.mkdir(parents=True)
        (self.extensions / "plpython3u.control").touch()
        self.pg_config = directory / "pg_config"
        self.pg_config.write_text(f"#!/bin/sh\nprintf '%s\\n' 'PostgreSQL {version}' {directory}/share\n")
        self.pg_config.chmod(0o755)
        if greenplum:
            (directory / "share" / "cdb_init.d").mkdir()
        self.prefix = directory / "pre fix"

    def install(self, prefix=None, worker=sys.executable, **options):
        arguments = ["--pg-config", self.pg_config, "--prefix", prefix or self.prefix, "--worker-python", worker]
        return pgkeras("install", *arguments, **options)

    def uninstall(self):
        return pgkeras("uninstall", "--pg-config", self.pg_config)

    @property
    def library(self):
        return Path((self.extensions / "pgkeras.library").read_text().strip())

    @property
    def extension_files(self):
        return sorted(file.name for file in self.extensions.iterdir())


@pytest.fixture
def software(tmp_path):
    return Software(tmp_path / "software")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    software = Software(tmp_path_factory.mktemp("installed"))
    software.install(umask=0o077)
    return software


def test_the_script_is_the_sql_files_in_name_order_with_the_library_filled_in(installed):
    script = (installed.extensions / f"pgkeras--{__version__}.sql").read_text()
    sources = "\n".join(file.read_text() for file in sorted((CHECKOUT / "sql").glob("*.sql")))
    assert "@find_library@" in sources
    filled = sources.replace("@find_library@", find_library(installed.library)).replace("@version@", __version__)
    assert re.sub("IF outcome.failure IS NOT NULL .* END IF;", "@raise_failure@", script) == filled
    assert f"default_version = '{__version__}'" in (installed.extensions / "pgkeras.control").read_text()


def test_sql_bodies_import_one_module_and_raise_every_failure():
    sources = "\n".join(file.read_text() for file in (CHECKOUT / "sql").glob("*.sql"))
    assert set(re.findall(r"^(?:from|import) (\S+)", sources, re.MULTILINE)) == {"pgkeras.entry"}
    bodies = sources.split("$$")[1::2]
    callers = [body for body in bodies if re.search(r"_pgkeras_(call|predict|hold)\(", body)]
    assert len(callers) > 30
    assert [body for body in callers if "@raise_failure@" not in body] == []


def test_every_user_can_read_and_only_the_owner_can_write_whatever_the_umask(installed):
    paths = [installed.prefix, installed.library, *installed.library.rglob("*"), *installed.extensions.glob("pgkeras*")]
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths} == {(True, 0o755), (False, 0o644)}


def test_the_library_is_byte_compiled_and_leaves_out_the_command(installed):
    package = installed.library / "pgkeras"
    assert len(list(package.rglob("*.pyc"))) == len(list(package.rglob("*.py"))) > 0
    assert not (package / "cli").exists()


def test_a_directory_that_the_server_may_not_enter_gets_a_warning(software, tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o700)
    assert f"{closed} is closed to other users" in software.install(prefix=closed / "prefix").stderr


def test_reinstalling_keeps_the_path_and_the_settings_and_follows_the_source(software, tmp_path):
    source = copy_of_checkout(tmp_path / "source")
    passing = source / "plpython/pgkeras/passing.py"
    passing.touch()
    software.install(source=source)
    (software.extensions / "pgkeras--0.0.1--0.0.2.sql").touch()
    library = software.library
    copies = [library / "pgkeras/passing.py", software.extensions / "pgkeras--0.0.1--0.0.2.sql"]
    assert all(file.exists() for file in copies)
    (library / "pgkeras.json").write_text('{"worker_python": "/gone", "max_workers": 3}')
    passing.unlink()

    pgkeras("install", "--pg-config", software.pg_config, "--worker-python", sys.executable, source=source)

    assert software.library == library
    assert json.loads((library / "pgkeras.json").read_text()) == {"worker_python": sys.executable, "max_workers": 3}
    assert not any(file.exists() for file in copies)


def test_servers_share_a_prefix_but_not_a_library(software, tmp_path):
    other = Software(tmp_path / "other")
    software.install()
    other.install(prefix=software.prefix)
    library = software.library
    assert other.library != library

    software.uninstall()

    assert software.extension_files == ["plpython3u.control"]
    assert not library.exists()
    assert (other.library / "pgkeras" / "__init__.py").exists()
    assert "not installed" in software.uninstall().stdout


def test_uninstall_removes_a_built_worker_with_its_last_user(software, tmp_path):
    other = Software(tmp_path / "other")
    worker = software.prefix / "environments" / "worker-0123456789" / "bin" / "python"
    worker.parent.mkdir(parents=True)
    worker.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    worker.chmod(0o755)
    for server in software, other:
        server.install(prefix=software.prefix, worker=worker)
    software.uninstall()
    assert worker.exists()
    other.uninstall()
    assert not worker.parent.parent.exists()


def test_another_prefix_is_refused_because_databases_name_the_first(installed, tmp_path):
    assert f"under {installed.prefix}" in installed.install(prefix=tmp_path / "elsewhere", status=1).stderr
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("text", ['{"max_workers": 3,}', "[]"])
def test_unreadable_settings_are_refused_and_kept(software, text):
    software.install()
    settings = software.library / "pgkeras.json"
    settings.write_text(text)
    assert f"{settings} is not a JSON object" in software.install(status=1).stderr
    assert settings.read_text() == text


@pytest.mark.parametrize(
    ("version", "greenplum", "name"),
    [
        ("12.22 (Debian 12.22-1)", False, "PostgreSQL 12"),
        ("9.4.26", False, "PostgreSQL 9"),
        ("8.3.23", True, "Greenplum 5"),
        ("12.12", True, "Greenplum 7"),
        ("14.4", True, "Cloudberry, or another fork of Greenplum, on PostgreSQL 14"),
    ],
)
def test_an_unsupported_server_is_refused(tmp_path, version, greenplum, name):
    software = Software(tmp_path, version, greenplum)
    assert f"{name} is not supported" in software.install(status=1).stderr
    assert software.extension_files == ["plpython3u.control"]
    assert not software.prefix.exists()


@pytest.mark.parametrize(
    ("version", "greenplum", "name"), [("9.4.26", True, "Greenplum 6"), ("19beta1", False, "PostgreSQL 19")]
)
def test_a_supported_server_is_named(tmp_path, version, greenplum, name):
    assert f"for {name}\n" in Software(tmp_path, version, greenplum).install().stdout


def test_missing_plpython_is_named_with_its_package(software):
    (software.extensions / "plpython3u.control").unlink()
    assert "postgresql-plpython3-17" in software.install().stderr


def test_a_wrong_pg_config_or_worker_is_refused(software, tmp_path):
    assert 'cannot run "/no/pg_config"' in pgkeras("install", "--pg-config", "/no/pg_config", status=1).stderr
    assert 'cannot run "/no/python"' in software.install(worker="/no/python", status=1).stderr
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    assert f"{bare} lacks tensorflow, keras" in software.install(worker=bare, status=1).stderr
    assert software.extension_files == ["plpython3u.control"]


@given(st.text(st.characters(exclude_characters="\0")) | st.just("$$ '\" \\ @extschema@ \n"))
def test_any_library_path_goes_to_the_front_of_sys_path_once(name):
    library = Path("/no/such/library" + name)
    line = find_library(library)
    assert not set(line) & set("$@'\n")
    before = list(sys.path)
    try:
        exec(line, {})
        exec(line, {})
        assert sys.path == [str(library), *before]
    finally:
        sys.path[:] = before


def test_concurrent_builds_of_one_environment_run_once(tmp_path):
    builds = []

    def build(directory):
        builds.append(directory)
        os.sched_yield()
        (directory / "result").write_text("built")

    def use(_):
        return (build_once(tmp_path / "environment", build) / "result").read_text()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, range(8))) == ["built"] * 8
    assert len(builds) == 1


def test_an_interrupted_build_starts_again_from_nothing(tmp_path):
    def interrupted(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_once(tmp_path / "environment", interrupted)
    environment = build_once(tmp_path / "environment", lambda directory: (directory / "whole").touch())
    assert [file.name for file in environment.glob("[!.]*")] == ["whole"]

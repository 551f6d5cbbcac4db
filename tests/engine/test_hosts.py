"""Greenplum on several hosts, which share no files of pgkeras, no /tmp and no processes."""

from contextlib import contextmanager

import pytest

from pgkeras import __version__
from tests.support import fits
from tests.support.command import pgkeras
from tests.support.hosts import PREFIX, obstacle, several_hosts
from tests.support.watching import is_training, running, wait_until

pytestmark = pytest.mark.greenplum_only

POINTS = """CREATE TABLE points AS SELECT i AS id, sin(i) AS x, cos(3 * i) AS z, sin(i) * cos(3 * i) > 0 AS label
            FROM generate_series(1, 3000) i"""
FIT = {"architecture": [{"class_name": "Dense", "config": {"units": 250, "activation": "relu"}}] * 2, "threads": 1}
ENDLESS = "SELECT madlib_fit('points', 'endless', 'label', architecture := '[]', shards := 3, epochs := 100000)"
CALLS = [
    "SELECT madlib_fit('points', 'never', 'label', epochs := 1)",
    "SELECT * FROM madlib_evaluate('model', 'points')",
    "SELECT madlib_predict_table('model', 'points', 'never', 'id')",
]
LIBRARY = f"$(echo {PREFIX}/libraries/*)/pgkeras"
KILL_SEGMENT = "postmaster=$(head -1 /tmp/data/postmaster.pid); kill -KILL $postmaster $(pgrep -P $postmaster)"


@pytest.fixture(scope="module")
def hosts():
    if reason := obstacle():
        pytest.skip(reason)
    with several_hosts(segments=3) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def far(hosts):
    """A connection to that cluster, which has a model."""
    with hosts.connect() as connection:
        connection.run(POINTS)
        fits.fit(connection, "points", "model", "label", epochs=3, shards=6, **FIT)
        yield connection


@contextmanager
def altered(host, script):
    """The host's library, changed for the length of the block."""
    host.run(f"cp -a {LIBRARY} /tmp/saved; {script}")
    try:
        yield
    finally:
        host.run(f"rm -rf {LIBRARY}; mv /tmp/saved {LIBRARY}")


def test_three_hosts_give_the_model_and_the_answers_that_one_gives(db, hosts, far):
    assert [len(host.workers()) > 0 for host in hosts.segments] == [True] * 3
    db.run(POINTS)
    fits.fit(db, "points", "model", "label", epochs=3, shards=6, **FIT)
    assert fits.weights(far, "model") == fits.weights(db, "model")
    assert fits.evaluate(far, "model", "points") == pytest.approx(fits.evaluate(db, "model", "points"))
    assert fits.evaluate(far, "model", "points")["accuracy"] > 0.9
    expected = fits.predicted_table(db, "model", "points", "prediction::text")
    assert fits.predicted_table(far, "model", "points", "prediction::text") == expected
    assert far.column("SELECT madlib_predict('model', p) FROM points p ORDER BY id") == expected
    assert far.column("SELECT prediction FROM madlib_score('model', 'points', 'id') ORDER BY id::int") == expected


def test_weights_go_only_to_the_hosts_that_train(hosts, far):
    before = [host.network_bytes() for host in hosts.segments]
    far.run("BEGIN")
    fits.fit(far, "points", "two", "label", epochs=10, shards=2, **FIT)
    first, second, idle = (host.network_bytes() - earlier for host, earlier in zip(hosts.segments, before, strict=True))
    state = 3 * len(fits.weights(far, "two"))
    far.run("ROLLBACK")
    assert idle < 5 * state  # Every host stores the model.
    assert [(each - idle) / state for each in (first, second)] == [pytest.approx(2 * 10, rel=0.15)] * 2


@pytest.mark.parametrize(
    "damage",
    [f"rm -r {LIBRARY}", f"echo 'def run(session, name, *arguments): pass' >> {LIBRARY}/entry.py"],
    ids=["absent", "as in 0.2.0"],
)
def test_a_host_without_the_package_is_named(hosts, far, damage):
    with altered(hosts.segments[1], damage), hosts.connect() as new:
        for call in CALLS:
            error = new.error(call)
            assert (error.sqlstate, error.message_primary.split(" on ")[-1]) == ("55000", "host host1")
        report = pgkeras("doctor", hosts.dsn, status=1).stdout
    (problem,) = [line for line in report.splitlines() if line.startswith("problem")]
    assert problem.startswith(f"problem: host1 (segment 1): the library of pgkeras {__version__} is missing")


def test_a_host_with_another_version_is_named(hosts, far):
    older = f"""echo '__version__ = "0.1.9"' >> {LIBRARY}/__init__.py"""
    with altered(hosts.segments[2], older), hosts.connect() as new:
        for call in CALLS:
            expected = f"pgkeras is version 0.1.9 on host host2, but {__version__} on the coordinator"
            assert new.error(call).message_primary == expected
        assert "0.1.9 on host2 (segment 2)" in pgkeras("doctor", hosts.dsn, status=1).stdout


@pytest.mark.parametrize("victim", ["worker", "segment"])
def test_a_death_on_one_host_fails_the_fit_and_nothing_else(hosts, far, victim):
    host, relations = hosts.segments[1], fits.relations(far)
    with hosts.connect() as observer, running(far, ENDLESS) as outcome:
        wait_until(lambda: is_training(observer, far) or outcome.done())
        host.run(f"kill -KILL {' '.join(host.workers())}" if victim == "worker" else KILL_SEGMENT)
        error = outcome.result(timeout=120)
    if victim == "worker":
        assert "the pgkeras worker on host host1 was killed" in error.diag.message_primary
    else:
        assert error.pgcode == "58M01" or host.address in str(error)  # Greenplum's own, by where the death strikes.
        host.start()
    wait_until(lambda: not any(each.workers() for each in hosts.segments))
    assert fits.relations(far) == relations
    fits.fit(far, "points", f"after_{victim}", "label", epochs=3, shards=6, **FIT)
    assert fits.weights(far, f"after_{victim}") == fits.weights(far, "model")

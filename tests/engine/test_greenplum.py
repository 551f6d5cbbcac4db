"""The work happens on the segments, all at once, and predictions work wherever the planner puts them."""

import json
import re

import pytest

from tests.support import fits
from tests.support.networks import layer
from tests.support.watching import COUNT_WORKERS, PATIENCE, Processes, cpu_seconds, require_local, running, wait_until

pytestmark = pytest.mark.greenplum_only


@pytest.fixture(scope="module")
def expected(db):
    db.run(
        """CREATE TABLE points AS SELECT i AS id, sin(i) AS x, 'k' || i % 3 AS kind, ARRAY[i % 5, 1]::real[] AS pair,
                                         sin(i) > 0 AS label FROM generate_series(1, 3000) i DISTRIBUTED BY (id)"""
    )
    db.run("SELECT madlib_fit('points', 'model', 'label', epochs := 2)")
    db.run("SELECT madlib_predict_table('model', 'points', 'scored', 'id')")
    return dict(db.rows("SELECT id, prediction::text FROM scored"))


@pytest.fixture
def segments(db):
    return db.value("SELECT count(*) FROM gp_dist_random('gp_id')")


def plans_of(db, statements):
    """The plans of the statements that ran inside these, by the server's own account."""
    db.run("LOAD 'auto_explain'")
    db.run("SET auto_explain.log_nested_statements = on; SET auto_explain.log_min_duration = 0")
    db.run("SET auto_explain.log_verbose = on; SET client_min_messages = log")
    for statement in statements:
        db.run(statement)
    db.run("SET auto_explain.log_min_duration = -1; RESET client_min_messages")
    return [notice for notice in db.notices if "Query Text" in notice and " (seg" not in notice]


def nodes(plan):
    return re.findall(r"^\s*(?:->\s+)?([A-Z].*?)\s+\(cost=", plan, re.MULTILINE)


def test_no_row_passes_through_the_coordinator(db, expected, segments):
    plans = plans_of(
        db,
        [
            f"SELECT madlib_fit('points', 'watched', 'label', epochs := 1, shards := {segments})",
            "SELECT * FROM madlib_evaluate('watched', 'points')",
            "SELECT madlib_predict_table('watched', 'points', 'watched_scores', 'id')",
        ],
    )

    def motions(*marks):
        found = [nodes(plan) for plan in plans if all(mark in plan for mark in marks)]
        assert found
        return [[(depth, node) for depth, node in enumerate(each) if "Motion" in node] for each in found]

    for plan in motions("_pgkeras_fit_step"):
        assert [(depth, node.split("  ")[0]) for depth, node in plan] == [(0, f"Gather Motion {segments}:1")]
    for plan in motions("_pgkeras_evaluate_step"):
        assert [depth for depth, node in plan if "Gather" in node] == [0]
    for plan in motions("_pgkeras_predict_buffer"):  # A fit fetches an earlier model's predictions for a sample.
        assert [depth for depth, node in plan if "Gather" in node] in ([], [0])
    for plan in motions("string_agg(", "md5(", "get_byte(") + motions("_pgkeras_predict_buffer", "INSERT"):
        assert all(f"Redistribute Motion {segments}:{segments}" in node for _, node in plan), plan
    scan = r"Scan on \S+\.(points|pgkeras_\w+(?s:.*)\blabel\b)"  # The source, or the fit's copy of it.
    for plan in [nodes(plan) for plan in plans if re.search(scan, plan) and "record" not in plan]:
        gathers = [depth for depth, node in enumerate(plan) if "Gather" in node]  # The source's copy has none.
        assert not gathers or any("Aggregate" in node or "Limit" in node for node in plan[gathers[-1] :]), plan


def test_shards_spread_evenly(db, segments):
    db.run(
        f"""DO $$
plpy.execute("SELECT madlib._pgkeras_exchange(0, NULL, NULL)")
from pgkeras.db.session import Session
from pgkeras.engine.packing.pack import packed_table
with packed_table(Session(plpy, "madlib"), {3 * segments}) as packed:
    packed.add_records("SELECT int4send(i) AS record FROM generate_series(1, 30000) i", 30000, 500, 0, 0)
    plpy.execute("CREATE TABLE spread AS SELECT gp_segment_id AS segment, shard, row_count FROM " + packed.table.sql)
$$ LANGUAGE plpython3u"""
    )
    spread = db.rows("SELECT count(DISTINCT shard), sum(row_count) FROM spread GROUP BY segment")
    assert spread == [(3, pytest.approx(30000 / segments, rel=0.03))] * segments


def test_segments_share_their_hosts_cores(db, expected):
    network = '[{"class_name": "Reshape", "config": {"target_shape": [3, 2]}}, {"class_name": "Conv1D", "config": {"filters": 2, "kernel_size": 2}}]'  # noqa: E501
    db.run("SELECT madlib_fit('points', 'conv', 'label', epochs := 1, architecture := %s)", [network])
    share = db.value(
        """SELECT min(share) FROM (
               SELECT greatest(1, min(cores) / count(*)) AS share FROM madlib_version() WHERE segment >= 0 GROUP BY host
           ) hosts"""
    )
    assert db.value("SELECT (arguments ->> 'threads')::int FROM conv_summary") == share


def test_per_row_prediction_on_the_segments_of_a_new_connection(connect, expected):
    assert dict(connect().rows("SELECT id, madlib_predict('model', p) FROM points p")) == expected


def test_per_row_prediction_under_a_cursor(db, expected):
    db.run("BEGIN; DECLARE predictions CURSOR FOR SELECT id, madlib_predict('model', p) FROM points p")
    rows = db.rows("FETCH 10 FROM predictions") + db.rows("FETCH ALL FROM predictions")
    db.run("COMMIT")
    assert dict(rows) == expected


def test_per_row_prediction_under_a_redistribute_motion(db, expected):
    query = "SELECT madlib_predict('model', p), count(*) FROM points p GROUP BY 1"
    assert "Redistribute Motion" in "".join(db.column(f"EXPLAIN {query}"))
    assert dict(db.rows(query)) == {label: list(expected.values()).count(label) for label in ("false", "true")}


def test_prediction_and_evaluation_that_the_planner_puts_on_the_coordinator(db, expected):
    db.run("CREATE VIEW first_rows AS SELECT * FROM points ORDER BY id LIMIT 50")
    wanted = {key: expected[key] for key in range(1, 51)}
    assert dict(db.rows("SELECT id, madlib_predict('model', f) FROM first_rows f")) == wanted
    db.run("SELECT madlib_predict_table('model', 'first_rows', 'first_scores', 'id')")
    assert dict(db.rows("SELECT id, prediction::text FROM first_scores")) == wanted
    accuracy = db.value("SELECT avg((label = prediction)::int)::float8 FROM first_scores JOIN points USING (id)")
    assert dict(db.rows("SELECT * FROM madlib_evaluate('model', 'first_rows')"))["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize("element", ["float8", "numeric"])
def test_arrays_that_the_coordinator_must_round_to_real(db, expected, element):
    columns = f"id, ARRAY[x, -1.5e-60]::{element}[] AS doubles, label"
    db.run(f"CREATE VIEW gathered_{element} AS SELECT {columns} FROM (SELECT * FROM points ORDER BY id LIMIT 50) p")
    db.run(f"CREATE TABLE spread_{element} AS SELECT * FROM gathered_{element} DISTRIBUTED BY (id)")
    outcomes = []
    for source in f"gathered_{element}", f"spread_{element}":
        fits.fit(db, source, "rounded", "label", epochs=1, replace=True, **fits.LINEAR)
        outcomes.append((fits.weights(db, "rounded"), fits.predicted_table(db, "rounded", source)))
    assert outcomes[0] == outcomes[1]


def test_a_model_that_is_not_replicated_names_the_statement_that_fixes_it(db, expected):
    db.run('CREATE TABLE "Copied" AS SELECT * FROM model DISTRIBUTED RANDOMLY')
    query = """SELECT id, madlib_predict('"Copied"', p) FROM points p"""
    error = db.error(query)
    assert (error.sqlstate, "is not replicated" in error.message_primary) == ("55000", True)
    evaluation = "SELECT * FROM madlib_evaluate(%s, 'points')"
    assert dict(db.rows(evaluation, ['"Copied"'])) == pytest.approx(dict(db.rows(evaluation, ["model"])))
    db.run(error.message_hint)
    assert dict(db.rows(query)) == expected


def test_cancel_reaches_every_segments_worker(db, connect, expected, segments):
    require_local(db)
    victim = connect()
    victim.run(COUNT_WORKERS)
    victim.run(f"SELECT madlib_fit('points', 'first', 'label', epochs := 1, shards := {segments})")
    workers = "SELECT pg_temp.workers() FROM gp_dist_random('gp_id')"
    assert min(victim.column(workers)) >= 1
    # A cancel spares an idle worker, so it waits until every segment is well into an epoch that takes minutes.
    victim.run("CREATE TEMP TABLE many AS SELECT x + i AS x, label FROM points, generate_series(1, 20) i")
    wide = json.dumps([layer("Dense", units=1024)] * 3)
    slow = f"architecture := '{wide}', batch_size := 1, shards := {segments}"
    processes = Processes(victim)
    before = {pid: cpu_seconds(pid) for pid in processes.workers()}
    with running(victim, f"SELECT madlib_fit('many', 'endless', 'label', {slow})") as statement:
        wait_until(lambda: sum(cpu_seconds(pid) > before.get(pid, 0) + 3 for pid in processes.workers()) >= segments)
        victim.connection.cancel()
        assert statement.result(PATIENCE).pgcode == "57014"
    assert victim.column(workers) == [0] * segments


def test_a_segment_whose_worker_cannot_start_is_named(db, connect, expected):
    broken = connect()
    # On other cores this segment needs a new fork server, and it is allowed no more processes.
    broken.run(
        """CREATE FUNCTION pg_temp.exhaust() RETURNS text LANGUAGE plpython3u AS $$
import os, resource, socket
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
return socket.gethostname()
$$"""
    )
    host = broken.value("SELECT pg_temp.exhaust() FROM gp_dist_random('gp_id') WHERE gp_segment_id = 1")
    error = broken.error("SELECT madlib_fit('points', 'never', 'label', epochs := 1, shards := 2)")
    assert f"could not start on host {host}" in error.message_primary
    assert "seg1" in error.message_primary


def test_an_edit_of_which_model_is_best_is_seen(db, expected):
    db.run(
        """CREATE TABLE several AS SELECT 1 AS mst_key, * FROM model UNION ALL SELECT 2, * FROM model
               DISTRIBUTED REPLICATED;
           UPDATE several SET encoding = replace(encoding::text, '"false", "true"', '"no", "yes"')::json
               WHERE mst_key = 2;
           CREATE TABLE several_info AS SELECT mst_key, mst_key::float8 AS training_loss_final,
               NULL::float8 AS validation_loss_final FROM several DISTRIBUTED REPLICATED"""
    )
    answers = "SELECT DISTINCT madlib_predict('several', p) FROM points p"
    assert set(db.column(answers)) == {"false", "true"}
    db.run("UPDATE several_info SET training_loss_final = 0 WHERE mst_key = 2")
    assert set(db.column(answers)) == {"no", "yes"}


@pytest.mark.parametrize("model", ["'model'", "CASE WHEN id > 0 THEN 'model' END"])
def test_a_query_that_ends_before_a_slow_segment_has_predicted(db, expected, model):
    slow = "CASE gp_segment_id WHEN 0 THEN true ELSE pg_sleep(1)::text = '' END"
    query = f"SELECT id, madlib_predict({model}, p) FROM points p WHERE {slow}"
    rows = db.rows(f"{query} LIMIT 1")
    db.run(f"BEGIN; DECLARE early CURSOR FOR {query}")
    rows += db.rows("FETCH 2 FROM early")
    db.run("COMMIT")
    assert len(rows) == 3 and set(rows) <= set(expected.items())
    assert dict(db.rows("SELECT id, madlib_predict('model', p) FROM points p")) == expected


def test_labels_that_settings_spell_are_answered_on_the_coordinator_too(db, expected):
    db.run("CREATE VIEW dated AS SELECT id, x, date '2024-01-30' + label::int AS day FROM points")
    fits.fit(db, "dated", "days", "day", task="classification", epochs=1, **fits.LINEAR)
    query = "SELECT id, madlib_predict('days', d), madlib_predict_proba('days', d) FROM ({}) d ORDER BY id"
    db.run("BEGIN; SET LOCAL DateStyle = 'German'")
    on_segments = db.rows(query.format("SELECT * FROM dated WHERE id <= 9"))
    assert {label for _, label, _ in on_segments} == {"30.01.2024", "31.01.2024"}
    assert db.rows(query.format("SELECT * FROM dated ORDER BY id LIMIT 9")) == on_segments


@pytest.mark.parametrize("function", ["madlib_models", "madlib_version"])
def test_a_listing_inside_a_distributed_statement_is_refused_rather_than_incomplete(db, expected, function):
    error = db.error(f"CREATE TABLE listed AS SELECT * FROM {function}() DISTRIBUTED RANDOMLY")
    assert error.sqlstate == "0A000" and "by itself" in error.message_hint

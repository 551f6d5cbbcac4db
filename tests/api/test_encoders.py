"""Pretrained encoders, with a tiny one that the tests build."""

import hashlib
import io
import json
import os
import subprocess
import zipfile
from contextlib import closing

import keras
import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support import encoders, fits
from tests.support.database import Database
from tests.support.pages import only, run_page, statements
from tests.support.roles import acting_as, ordinary_role
from tests.support.server import scratch_database, server_bin
from tests.support.watching import Processes, require_local, wait_for_end

TEXTS = ["My card is LOST", "the invoice is wrong", "", "naïve 日本", "refund please", "my parcel is late " * 900]
PREDICT = """SELECT madlib_predict_proba('router', '{"body": "my parcel never came", "channel": "chat"}')"""


@pytest.fixture(scope="module", autouse=True)
def loaded(db):
    db.run("SET extra_float_digits = 3")  # Or Greenplum 6 rounds the floats that it sends.
    fits.load(db, "texts", "id integer, body text", enumerate([*TEXTS * 3, None]))
    return encoders.load(db, "minilm")


@pytest.fixture(scope="module")
def page(db, loaded):
    db.run(statements("docs/text.md", "From tickets to a routed ticket")[0])
    return run_page(db, "docs/text.md", "Pretrained encoders")


def embedded(db, encoder):
    return db.column("SELECT madlib_embed(%s, body) FROM texts ORDER BY id", [encoder])


def embedded_table(db, encoder):
    assert db.value("SELECT madlib_embed_table(%s, 'texts', 'vectors', 'id', 'body', true)", [encoder]) == 19
    return db.column("SELECT embedding FROM vectors ORDER BY id")


@pytest.mark.parametrize(
    "settings",
    [{}, {"pooling": "cls"}, {"pooling": "max", "normalize": False}, {"pooling": "last", "max_tokens": 5}],
    ids=str,
)
def test_a_vector_follows_the_settings(db, settings):
    result = encoders.load(db, "varied", prefix="query ", replace=True, **settings)
    assert result["dimensions"] == encoders.DIMENSIONS
    *vectors, of_null = embedded(db, "varied")
    expected = [encoders.expected(f"query {text}", **settings) for text in TEXTS * 3]
    np.testing.assert_allclose(vectors, expected, atol=1e-6)
    assert of_null is None


@pytest.mark.parametrize("shared_axes", [(1,), (0, 1)], ids=["sound", "mixing its rows"])
def test_a_vector_has_the_same_bits_in_a_batch(db, shared_axes):
    encoders.load(db, "varied", encoders.graph(shared_axes=shared_axes), replace=True)
    assert embedded_table(db, "varied") == embedded(db, "minilm")


def test_an_encoder_that_keeps_the_end_of_a_text(db):
    encoders.load(db, "of_ends", truncation_side="left")
    endings = ["my card is lost , please", "the parcel is late , please"]
    rows = [(n, "refund " * 2000 + endings[n % 2], n % 2 == 0) for n in range(20)]
    fits.load(db, "long_texts", "id integer, body text, lost boolean", rows)
    db.run("SELECT madlib_embed_table('of_ends', 'long_texts', 'long_vectors', 'id', 'body')")
    vectors = db.column("SELECT madlib_embed('of_ends', body) FROM long_texts ORDER BY id")
    np.testing.assert_allclose(vectors, [encoders.expected(each) for each in endings] * 10, atol=1e-6)
    assert db.column("SELECT embedding FROM long_vectors ORDER BY id") == vectors
    encoding = json.dumps({"body": {"encoder": "of_ends"}})
    fits.fit(db, "long_texts", "by_ends", "lost", features=["body"], encoding=encoding, epochs=1, **fits.LINEAR)
    by_row = fits.raw(db, "by_ends", "long_texts")[:, -1]
    by_row = np.maximum(by_row, 1 - by_row)
    assert fits.predicted_table(db, "by_ends", "long_texts", "probability") == pytest.approx(by_row, abs=1e-6)


def test_the_digest_is_that_of_earlier_releases(loaded):
    stated = f"mean\0True\0{encoders.MAX_TOKENS}\0False\0{len(encoders.TOKENIZER)}\0\0".encode()
    assert loaded["digest"] == hashlib.sha256(stated + encoders.TOKENIZER + encoders.graph()).hexdigest()


def test_a_repeated_text_follows_a_replaced_encoder(db):
    for pooling in "mean", "cls", "mean":
        encoders.load(db, "varied", pooling=pooling, replace=True)
        vectors = db.column("SELECT madlib_embed('varied', body) FROM texts WHERE body = 'refund please'")
        np.testing.assert_allclose(vectors, [encoders.expected("refund please", pooling)] * 3, atol=1e-6)


@pytest.mark.postgres_only("a segment keeps its own statistics")
def test_a_repeated_text_needs_neither_the_content_nor_a_worker(db, connect):
    require_local(db)
    encoders.load(
        db, "large", encoders.graph(change=lambda model: setattr(model, "doc_string", os.urandom(9999).hex()))
    )
    other = connect()
    ask, processes = "SELECT madlib_embed('large', 'refund please')", Processes(other)
    vector = other.value(ask)
    toast = other.value("SELECT reltoastrelid FROM pg_class WHERE oid = 'large'::regclass")
    assert other.value("SELECT pg_relation_size(%s)", [toast]) > 0
    wait_for_end(processes.kill_workers())
    other.run("BEGIN")
    fetched = f"SELECT pg_stat_get_xact_blocks_fetched({toast})"
    before, again, after = (other.value(each) for each in (fetched, ask, fetched))
    other.run("COMMIT")
    assert (again, after, processes.workers()) == (vector, before, [])


def test_a_table_of_no_texts(db):
    db.run("CREATE VIEW one_null AS SELECT * FROM texts WHERE body IS NULL; CREATE VIEW no_rows AS TABLE texts LIMIT 0")
    assert db.value("SELECT madlib_embed_table('minilm', 'no_rows', 'few', 'id', 'body')") == 0
    assert db.value("SELECT madlib_embed_table('minilm', 'one_null', 'few', 'id', 'body', replace := true)") == 1
    assert db.rows("TABLE few") == [(18, None)]


def test_the_documented_statements(page):
    assert only(page, "madlib_fit")[0][0]["features"] == ["body", "channel"]
    assert only(page, "never came") == [("shipping",)]
    assert [len(vector) for _, vector in only(page, "LIMIT 3")] == [encoders.DIMENSIONS] * 3
    assert only(page, "madlib_embed_table") == [(600,)]


def test_a_fit_warns_once_of_texts_that_its_encoder_cannot_read(db):
    rows = [("my card is lost 😡", "สินค้าดีมาก" if n % 2 else None, n % 3 == 0) for n in range(40)]
    fits.load(db, "mixed", "english text, thai text, angry boolean", rows)
    both = json.dumps({"english": {"encoder": "minilm"}, "thai": {"encoder": "minilm"}})
    fits.fit(db, "mixed", "of_mixed", "angry", encoding=both, epochs=1, shards=2, **fits.LINEAR)
    (warning,) = fits.notices(db, "cannot read")
    assert 'about 100% of the texts in column "thai"' in warning


@pytest.mark.usefixtures("page")
def test_every_way_to_apply_the_model_agrees(db):
    db.run("CREATE VIEW asked AS SELECT id, body, 'chat'::text AS channel FROM texts")
    by_row = fits.raw(db, "router", "asked")
    assert fits.predicted_table(db, "router", "asked", "probability") == pytest.approx(by_row.max(axis=1), abs=1e-6)
    assert by_row[2].tolist() == by_row[-1].tolist() != by_row[3].tolist()
    assert len(db.rows("SELECT madlib_predict('router', a) FROM (SELECT * FROM asked ORDER BY id LIMIT 2) a")) == 2

    right = db.value("SELECT avg((madlib_predict('router', t) = team)::int)::float8 FROM tickets t")
    assert fits.evaluate(db, "router", "tickets")["accuracy"] == pytest.approx(right) and right > 0.6
    assert db.rows("SELECT * FROM madlib_importance('router', 'tickets')")[0][0] == "body"


@pytest.mark.usefixtures("page")
def test_an_export_takes_the_vectors(db, tmp_path):
    file = bytes(db.value("SELECT madlib_export('router')"))
    (tmp_path / "router.keras").write_bytes(file)
    guide = json.loads(zipfile.ZipFile(io.BytesIO(file)).read("pgkeras.json"))["inputs"][0]
    assert (guide["encoder"], guide["shape"]) == ("minilm", [encoders.DIMENSIONS])
    vectors = np.array([encoders.expected("my parcel never came"), np.zeros(encoders.DIMENSIONS)], "f4")
    model = keras.saving.load_model(tmp_path / "router.keras")
    exported = model.predict_on_batch({"body": vectors, "channel": np.array(["chat"] * 2, object)})
    expected = [db.value(each) for each in (PREDICT, PREDICT.replace('"my parcel never came"', "null"))]
    np.testing.assert_allclose(exported, [[each[team] for team in sorted(each)] for each in expected], atol=1e-5)


@pytest.mark.usefixtures("page")
@pytest.mark.parametrize(
    "use",
    [
        PREDICT,
        "SELECT * FROM madlib_evaluate('router', 'tickets')",
        "SELECT * FROM madlib_score('router', 'tickets', 'id')",
        "SELECT madlib_fit('tickets', 'router', 'team', warm_start := true, epochs := 1)",
    ],
    ids=["predict", "evaluate", "score", "warm start"],
)
def test_a_model_answers_only_with_its_own_encoder(db, use):
    before = db.value(PREDICT)
    encoders.load(db, "minilm", encoders.graph(seed=1), replace=True)
    error = db.error(use)
    assert error.sqlstate == "55000" and "minilm has been replaced" in error.message_primary
    encoders.load(db, "minilm", pooling="cls", replace=True)
    assert db.error(PREDICT).sqlstate == "55000"
    db.run("DROP TABLE minilm")
    error = db.error(PREDICT)
    assert error.sqlstate == "42P01" and "needs the encoder" in error.message_primary
    assert "needs the encoder" in db.value("SELECT problem FROM madlib_models() WHERE model ~ 'router$'")
    encoders.load(db, "minilm")
    assert db.value(PREDICT) == before


@pytest.mark.usefixtures("page")
def test_a_restored_database_gives_the_same(db, tmp_path):
    dump = subprocess.run([server_bin() / "pg_dump", "-n", db.schema, db.dsn], check=True, capture_output=True).stdout
    with scratch_database() as dsn, closing(Database(dsn, db.schema)) as restored:
        restored.run(
            "CREATE SCHEMA madlib; CREATE EXTENSION IF NOT EXISTS plpython3u; CREATE EXTENSION pgkeras SCHEMA madlib"
        )
        subprocess.run(
            [server_bin() / "psql", "-Xq", "-vON_ERROR_STOP=1", dsn], input=dump, check=True, capture_output=True
        )
        restored.run(f"ALTER SCHEMA {db.schema} RENAME TO moved; SET default_transaction_read_only = on")
        restored.run("SET search_path = moved, madlib; SET extra_float_digits = 3")
        assert restored.value(PREDICT) == db.value(PREDICT)
        assert embedded(restored, "minilm") == embedded(db, "minilm")


def test_an_ordinary_role_runs_only_what_a_superuser_loaded(db):
    expected = embedded(db, "minilm")
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON texts TO {role}; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}")
        encoders.load(db, "granted")
        with acting_as(db, role):
            assert embedded(db, "granted") == expected
            assert db.error("DELETE FROM granted").sqlstate == "42501"
            assert db.error("SELECT madlib_embed('minilm', body) FROM texts").sqlstate == "42501"
            error = db.error("SELECT madlib_import_encoder('own', %s, %s)", [encoders.graph(), encoders.TOKENIZER])
            assert (error.sqlstate, error.message_primary) == ("42501", "only a superuser may load an encoder")
            db.run("CREATE TABLE copied AS TABLE granted; CREATE VIEW viewed AS TABLE granted")
            for name, objection in ("copied", "owner is not a superuser"), ("viewed", "not a plain table"):
                assert objection in db.error("SELECT madlib_embed(%s, 'a')", [name]).message_detail
        assert (
            "cannot be trusted"
            in db.error(
                "SELECT madlib_import_encoder('copied', %s, %s, replace := true)",
                [encoders.graph(), encoders.TOKENIZER],
            ).message_primary
        )
        db.run(f"GRANT UPDATE (bytes) ON granted TO {role}")
        assert f"{role} can write" in db.error("SELECT madlib_embed('granted', 'a')").message_detail


def test_an_edited_table_is_not_run(db):
    encoders.load(db, "edited", encoders.graph(seed=2))
    db.run("UPDATE edited SET bytes = %s", [encoders.TOKENIZER + encoders.graph(seed=3)])
    assert "is not what was loaded" in db.error("SELECT madlib_embed('edited', 'a')").message_primary


def outside(tensor):
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    return tensor


def in_a_branch(model):
    hidden = outside(onnx.numpy_helper.from_array(np.zeros(1, "f4"), "hidden"))
    branch = helper.make_graph([helper.make_node("Constant", [], ["c"], value=hidden)], "branch", [], [])
    model.graph.node.append(helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch))


def with_node(*arguments, **options):
    return encoders.graph(change=lambda model: model.graph.node.append(helper.make_node(*arguments, **options)))


def giving(name, shape, operator, *inputs, first=False, **options):
    """A graph with one more output. It is the only one, unless it comes `first`."""

    def change(model):
        model.graph.node.append(helper.make_node(operator, ["last_hidden_state", *inputs], [name], **options))
        del model.graph.output[: 0 if first else 1]
        model.graph.output.insert(0, helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    return encoders.graph(change=change)


OF_TEXT, AS_GRAPH = {"axes": [1], "keepdims": 0}, ", pooling := 'graph'"


def test_a_graphs_only_output_may_have_any_name(db):
    encoders.load(db, "varied", giving("out", ["b", "w"], "ReduceMax", **OF_TEXT), pooling="graph", replace=True)
    np.testing.assert_allclose(embedded(db, "varied")[0], encoders.expected(TEXTS[0], "max"), atol=1e-6)


@pytest.mark.parametrize(
    ("graph", "tokenizer", "more", "detail"),
    [
        (encoders.graph(change=lambda model: outside(model.graph.initializer[0])), None, "", "external data file"),
        (encoders.graph(change=in_a_branch), None, "", "external data file"),
        (with_node("EPContext", [], ["y"], domain="com.microsoft"), None, "", "EPContext"),
        (with_node("PyOp", [], ["y"], domain="ai.onnx.contrib"), None, "", "PyOp"),
        (with_node("RandomNormal", [], ["y"], shape=[1]), None, "", "RandomNormal"),
        (with_node("Unheard", [], ["y"]), None, "", "cannot load its graph"),
        (b"version https://git-lfs", None, "", "not sound ONNX"),
        (None, b"{}", "", "tokenizer.json cannot be read"),
        (None, None, ", pooling := 'graph'", "no output with a vector for each text"),
        (giving("pooler_output", ["b", "w"], "ReduceMax", first=True, **OF_TEXT), None, AS_GRAPH, '"pooler_output"'),
        (giving("logits", ["b", "w"], "ReduceMax", **OF_TEXT), None, AS_GRAPH, '"logits" is an embedding'),
        (giving("logits", ["b", "t", "w"], "Neg"), None, "", '"logits" is an embedding'),
        (giving("layer_0", ["b", "t", "w"], "Neg", first=True), None, "", '"layer_0" is an embedding'),
        (giving("out", ["b", "t"], "ReduceMax", axes=[2], keepdims=0), None, AS_GRAPH, "of the shape [1, 3], where"),
        (giving("out", ["b", "w", "t"], "Transpose", perm=[0, 2, 1]), None, "", "of the shape [1, 12, 512], where"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsafe_or_unsound_encoder_is_refused(db, graph, tokenizer, more, detail):
    before = fits.relations(db)
    arguments = [graph or encoders.graph(), tokenizer or encoders.TOKENIZER]
    error = db.error(f"SELECT madlib_import_encoder('refused', %s, %s{more})", arguments)
    assert error.sqlstate == "22000" and detail in error.message_detail
    assert fits.relations(db) == before


@pytest.mark.parametrize(
    ("statement", "sqlstate", "words"),
    [
        ("SELECT madlib_embed('absent', 'a')", "42P01", "pgkeras encoder NAME"),
        ("SELECT madlib_embed('texts', 'a')", "42809", "is not an encoder"),
        ("SELECT madlib_embed_table('minilm', 'texts', 'out', 'body', 'id')", "42804", "where text is expected"),
        ("SELECT madlib_embed_table('minilm', 'texts', 'texts', 'id', 'body', true)", "42809", "cannot replace"),
        ("SELECT madlib_import_encoder('minilm', '', '')", "42P07", "--replace"),
        ("SELECT madlib_import_encoder('texts', '', '', replace := true)", "42809", "will not be replaced"),
        ("SELECT madlib_import_encoder('new', NULL, '')", "22004", "needs a graph"),
        ("SELECT madlib_import_encoder('new', '', '', truncation_side := 'top')", "22023", "right, left"),
        ("SELECT madlib_import_encoder('new', '', '', 'sum')", "22023", "mean, cls"),
        ("""SELECT madlib_fit('texts', 'm', 'id', encoding := '{"body": "encoder"}')""", "22023", '{"encoder": '),
        ("""SELECT madlib_fit('texts', 'm', 'id', encoding := '{"body": {"encoder": "x"}}')""", "42P01", "encoder 'x'"),
    ],
)
def test_mistakes_are_named(db, statement, sqlstate, words):
    error = db.error(statement)
    assert error.sqlstate == sqlstate and words in f"{error.message_primary} {error.message_hint}"

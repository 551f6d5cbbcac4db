"""One model in MADlib's spelling: trained, evaluated and applied, and checked against plain arithmetic."""

import json

import numpy as np
import pytest

from tests.support import madlib
from tests.support.madlib import COMPILE, call, columns, dense, drop, forward, mlp, refusal, some_weights, weights

FIT = ("packed", "other", "archs", 1, COMPILE, "batch_size=5")


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    madlib.create_spots(db)
    call(db, "load_keras_model", "archs", mlp(trainable=False), some_weights(), "frozen")
    call(db, "validation_preprocessor_dl", "spots", "held", "y", "x", "packed")
    call(db, "madlib_keras_fit", "packed", "model", "archs", 1, COMPILE, "batch_size=5", 3, False, "held", 2)


@pytest.fixture(autouse=True)
def _no_outputs(db):
    yield
    drop(db, "other", "result", "repacked")


def spots(db):
    """The inputs as the network sees them, and the one-hot targets."""
    rows = db.rows("SELECT x::float8[], ascii(y) - ascii('a') FROM spots ORDER BY id")
    return np.array([x for x, _ in rows]) / 2, np.eye(3)[[y for _, y in rows]]


def probabilities(db, width=3):
    return np.reshape(db.column("SELECT prob FROM result ORDER BY id, class_name, class_value"), (-1, width))


def test_tables(db):
    assert columns(db, "archs") == (
        "model_id integer, model_arch json, model_weights bytea, name text, description text, "
        "__internal_madlib_id__ text"
    )
    assert columns(db, "model") == f"model_weights bytea, model_arch json, {madlib.OWN_COLUMNS}"
    assert columns(db, "model_summary") == (
        "source_table text, model text, dependent_varname text[], independent_varname text[], model_arch_table text, "
        "model_id integer, compile_params text, fit_params text, num_iterations integer, validation_table text, "
        "object_table text, metrics_compute_frequency integer, name text, description text, model_type text, "
        "model_size float8, start_training_time timestamp, end_training_time timestamp, metrics_elapsed_time float8[], "
        "madlib_version text, num_classes integer[], dependent_vartype text[], normalizing_const real, "
        f"{madlib.METRIC_COLUMNS}, metrics_iters integer[], y_class_values text[]"
    )
    assert db.value("SELECT model_arch::text FROM model") == mlp()
    assert db.column("SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename ~ '_state'") == []
    (summary,) = db.dicts("SELECT * FROM model_summary")
    assert (summary["metrics_iters"], summary["num_classes"], summary["metrics_type"]) == ([2, 3], [3], ["accuracy"])
    x, y = spots(db)
    loss = -np.log((forward(weights(db, "model"), x) * y).sum(axis=1)).mean()
    assert [summary["training_loss_final"], summary["validation_loss"][1]] == pytest.approx([loss, loss], abs=1e-5)
    assert summary["training_metrics_final"] > 0.95
    assert db.column("SELECT epoch FROM madlib_history('model') WHERE split = 'training' AND metric = 'loss'") == [2, 3]
    second, third = summary["metrics_elapsed_time"]
    seconds = db.column("SELECT seconds FROM madlib_history('model') WHERE metric = 'loss' ORDER BY split, epoch")
    assert seconds == pytest.approx([second / 2, third - second] * 2)

    call(db, "madlib_keras_evaluate", "model", "held", "result")
    assert columns(db, "result") == "loss float8, metric float8, metrics_type text[], loss_type text"
    expected = (pytest.approx(loss, abs=1e-5), pytest.approx(summary["training_metrics_final"]), ["accuracy"])
    assert db.rows("SELECT * FROM result") == [(*expected, "categorical_crossentropy")]


def test_the_same_call_gives_the_same_model_and_a_warm_start_goes_on(db):
    call(db, "madlib_keras_fit", *FIT, 3)
    assert weights(db, "other") == weights(db, "model")
    assert sum(notice.startswith("INFO") for notice in db.notices) == 3
    call(db, "madlib_keras_fit", *FIT, 1, warm_start=True)
    assert db.value("SELECT o.training_loss_final < m.training_loss_final FROM other_summary o, model_summary m")


def test_transfer_learning_follows_the_update_rule(db):
    """One buffer of one batch, three times over: three steps of gradient descent on the last layer alone."""
    db.run("CREATE TEMP VIEW one AS SELECT * FROM spots WHERE id = 1")
    call(db, "validation_preprocessor_dl", "one", "repacked", "y", "x", "packed")
    db.run("DROP VIEW one")
    compiling = "loss=categorical_crossentropy, optimizer=SGD(lr=0.1, decay=0.5, nesterov=False)"
    call(db, "madlib_keras_fit", "repacked", "other", "archs", 2, compiling, "epochs=3, class_weight={1: 2}", 1)
    expected, (x, y) = np.frombuffer(some_weights(), np.float32).copy(), (each[:1] for each in spots(db))
    hidden = np.tanh(x @ expected[:10].reshape(2, 5) + expected[10:15])
    for step in range(3):
        slope = 2 * (forward(expected.tobytes(), x) - y)
        expected[15:] -= 0.1 / (1 + 0.5 * step) * np.append(hidden.T @ slope, slope)
    assert weights(db, "other")[:60] == some_weights()[:60]
    assert np.frombuffer(weights(db, "other"), np.float32) == pytest.approx(expected, abs=1e-5)
    assert db.rows("SELECT metrics_type, training_metrics, validation_loss FROM other_summary") == [(None,) * 3]
    drop(db, "other")  # The rate goes on decaying from one iteration to the next.
    call(db, "madlib_keras_fit", "repacked", "other", "archs", 2, compiling, "class_weight={1: 2}", 3)
    assert np.frombuffer(weights(db, "other"), np.float32) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("pred_type", "top", "least"), [("prob", 3, 0), ("response", 1, 0), (2, 2, 0), (0.1, 3, 0.1)])
def test_every_pred_type(db, pred_type, top, least):
    expected = [
        (number, "abc"[label], pytest.approx(row[label], abs=1e-5), rank)[: 3 if pred_type == "response" else 4]
        for number, row in enumerate(forward(some_weights(), spots(db)[0]), 1)
        for rank, label in enumerate(np.argsort(-row)[:top], 1)
        if row[label] > least
    ]
    call(db, "madlib_keras_predict_byom", "archs", 2, "spots", "id", "x", "result", pred_type, False, [list("abc")], 2)
    rank = "" if pred_type == "response" else ", rank integer"
    assert columns(db, "result") == f"id integer, class_name text, class_value text, prob float8{rank}"
    assert [(row[0], *row[2:]) for row in db.rows("SELECT * FROM result ORDER BY id, prob DESC")] == expected

    call(db, "madlib_keras_predict", "model", "spots", "id", "x", "other", pred_type)
    kept = (np.sort(forward(weights(db, "model"), spots(db)[0]))[:, -top:] > least).sum()
    assert db.rows("SELECT class_name, count(*) FROM other GROUP BY 1") == [("y", kept)]


def test_a_model_that_madlib_trained_works_in_both_spellings(db):
    replicated = "DISTRIBUTED REPLICATED" if db.is_greenplum else ""
    db.run(f"CREATE TABLE other AS SELECT model_weights, model_arch FROM model {replicated}")
    db.run(f"CREATE TABLE other_summary AS SELECT * FROM model_summary {replicated}")
    db.run("UPDATE other_summary SET fit_params = $$callbacks=[TensorBoard(log_dir='x', write_graph=True)]$$")
    call(db, "madlib_keras_predict", "other", "spots", "id", "x", "result")
    assert probabilities(db) == pytest.approx(forward(weights(db, "model"), spots(db)[0]), abs=1e-5)
    loss, accuracy = db.rows("SELECT training_loss_final, training_metrics_final FROM model_summary")[0]
    assert db.value("SELECT avg((madlib_predict('other', s) = y)::int)::float8 FROM spots s") == pytest.approx(accuracy)
    assert dict(db.rows("SELECT * FROM madlib_evaluate('other', 'spots')"))["loss"] == pytest.approx(loss, abs=1e-5)
    assert "other" in db.value("SELECT string_agg(m::text, '') FROM madlib_models() m")
    assert db.value("SELECT count(*) FROM madlib_describe('other')") >= 2
    db.run("SELECT madlib_fit('spots', 'other', 'y', warm_start := true, epochs := 1)")
    assert db.column("SELECT DISTINCT epoch FROM madlib_history('other') ORDER BY 1") == [2, 3, 4]
    call(db, "madlib_keras_fit", *FIT, 1, warm_start=True)
    assert db.value("SELECT training_loss_final FROM other_summary") < loss
    assert db.value("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema AND tablename ~ '_state'") == 0


def test_several_inputs_and_outputs(db):
    def node(layer, *sources):
        inbound = [[[source, 0, 0, {}] for source in sources]] if sources else []
        return {**layer, "name": layer["config"]["name"], "inbound_nodes": inbound}

    ports = [{"class_name": "InputLayer", "config": {"name": n, "batch_input_shape": [None, 2]}} for n in "pq"]
    layers = [*map(node, ports), node(dense("r", 3, "softmax"), "p"), node(dense("s", 2, "softmax"), "q")]
    ends = {"input_layers": [["p", 0, 0], ["q", 0, 0]], "output_layers": [["r", 0, 0], ["s", 0, 0]]}
    network = {"class_name": "Model", "keras_version": "2.2.4-tf", "config": {"name": "m", "layers": layers, **ends}}
    db.run("CREATE TABLE twice AS SELECT *, ARRAY[mod(id, 2), 1] AS w, mod(id, 2) = 0 AS z FROM spots")
    call(db, "load_keras_model", "forked", json.dumps(network))
    call(db, "training_preprocessor_dl", "twice", "repacked", "y, z", "x, w")
    call(db, "madlib_keras_fit", "repacked", "other", "forked", 1, COMPILE + ", loss_weights={'s': 3}", "epochs=30", 3)
    call(db, "madlib_keras_predict", "other", "twice", "id", "w, x", "result")
    right = """FROM result JOIN twice USING (id) WHERE class_value = CASE class_name WHEN 'y' THEN y ELSE z::text END"""
    assert db.rows(f"SELECT class_name, count(*) {right} AND rank = 1 GROUP BY 1 ORDER BY 1") == [("y", 90), ("z", 90)]
    loss = db.value(f"SELECT -sum(ln(prob) * CASE class_name WHEN 'y' THEN 1 ELSE 3 END) / 90 {right}")
    assert db.value("SELECT training_loss_final FROM other_summary") == pytest.approx(loss, abs=1e-5)

    call(db, "load_model_selection_table", "forked", "both", [1], [COMPILE], [""])
    error = refusal(db, "madlib_keras_fit_multiple_model", "repacked", "nothing", "both", 1, False)
    assert "Multiple dependent and independent variables not supported" in error.message_primary


def test_cutting_a_large_buffer_loses_no_row(db):
    db.run("CREATE TABLE wide AS SELECT id, array_fill(x[1] / 40000, ARRAY[40000]) AS x, y FROM spots")
    layers = [dense("a", 3, "softmax", batch_input_shape=[None, 40000])]
    call(db, "load_keras_model", "broad", json.dumps({"class_name": "Sequential", "config": layers}))
    call(db, "training_preprocessor_dl", "wide", "repacked", "y", "x")
    call(db, "madlib_keras_fit", "repacked", "other", "broad", 1, COMPILE, None, 1)
    loss = dict(db.rows("SELECT * FROM madlib_evaluate('other', 'wide')"))["loss"]
    assert db.value("SELECT training_loss_final FROM other_summary") == pytest.approx(loss, abs=1e-5)


@pytest.mark.parametrize(("change", "words"), [("buffer_id = 0", "one buffer_id"), ("x = substr(x, 5)", "is damaged")])
def test_an_edited_packed_table_is_refused(db, change, words):
    call(db, "training_preprocessor_dl", "spots", "repacked", "y", "x", 15, 2)
    db.run(f"UPDATE repacked SET {change}")
    assert words in refusal(db, "madlib_keras_fit", "repacked", *FIT[1:], 1).message_primary


def test_a_table_packed_with_other_classes_is_refused(db):
    db.run("CREATE TABLE renamed AS SELECT x, replace(y, 'a', 'z') AS y FROM spots")
    call(db, "training_preprocessor_dl", "renamed", "repacked", "y", "x", None, 2)
    for error in (
        refusal(db, "madlib_keras_evaluate", "model", "repacked", "result"),
        refusal(db, "madlib_keras_fit", *FIT, 1, False, "repacked"),
        refusal(db, "madlib_keras_fit", "repacked", "model", *FIT[2:], 1, warm_start=True),
    ):
        assert "packed with other classes" in error.message_primary
        assert error.message_detail == '"y" has {b, c, z} instead of {a, b, c}.'


def test_a_table_packed_with_another_constant_is_refused(db):
    call(db, "training_preprocessor_dl", "spots", "repacked", "y", "x", None, 255)
    for error in (
        refusal(db, "madlib_keras_evaluate", "model", "repacked", "result"),
        refusal(db, "madlib_keras_fit", *FIT, 1, False, "repacked"),
        refusal(db, "madlib_keras_fit", "repacked", "model", *FIT[2:], 1, warm_start=True),
    ):
        assert error.sqlstate == "22000" and "packed with normalizing_const 255, but" in error.message_primary
        assert "again with normalizing_const 2." in error.message_hint


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        ("fit", (*FIT, 0), "num_iterations must be at least 1"),
        ("fit", (*FIT, 1, False, "nowhere"), "'nowhere' does not exist"),
        ("fit", (*FIT, 1, False, None, 0), "metrics_compute_frequency must be at least 1"),
        ("fit", (*FIT, 1, False, None, None, True), "'other' does not exist"),
        ("fit", ("spots", *FIT[1:], 1), "spots_summary' does not exist"),
        ("fit", ("packed", "model", *FIT[2:], 1), "already exists"),
        ("fit", (*FIT[:3], 9, *FIT[4:], 1), "model id 9 does not exist"),
        ("evaluate", ("model", "packed", "result", False, 1), "mst_key must be NULL"),
        *[("predict", ("model", "spots", "id", "x", "result", bad), "pred_type must be") for bad in (0, 1.0, "2")],
        ("predict_byom", ("archs", 1, "spots", "id", "x", "result"), "has no weights"),
        ("predict_byom", ("archs", 2, "spots", "id", "x", "result", 1, False, [["a", "b"]]), "has 2 classes"),
    ],
)
def test_refusals(db, function, arguments, words):
    assert words in refusal(db, f"madlib_keras_{function}", *arguments).message_primary


def test_an_unpacked_table_is_told_apart_from_one_that_lost_its_summary(db):
    hint = refusal(db, "madlib_keras_fit", "spots", *FIT[1:], 1).message_hint
    assert hint.startswith("Pack it first with training_preprocessor_dl")
    db.run("CREATE TABLE repacked AS SELECT * FROM packed")
    assert refusal(db, "madlib_keras_fit", "repacked", *FIT[1:], 1).message_hint.endswith("Keep the two together.")


def test_a_lambda_layer_is_refused_by_name_and_the_table_goes_with_its_last_row(db):
    call(db, "load_keras_model", f"{db.schema}.risky", mlp().replace("Dense", "Lambda", 1))
    assert "Lambda" in refusal(db, "madlib_keras_fit", "packed", "other", "risky", *FIT[3:], 1).message_primary
    assert "model id 2 does not exist" in refusal(db, "delete_keras_model", "risky", 2).message_primary
    call(db, "delete_keras_model", "risky", 1)
    assert db.error("TABLE risky").sqlstate == "42P01"


def test_gpu_configuration(db):
    call(db, "gpu_configuration", "result")
    assert columns(db, "result") == "hostname text, gpu_descr text"
    assert "source must be" in refusal(db, "gpu_configuration", "other", "amd").message_primary


def test_help(db):
    assert "num_iterations integer, use_gpus boolean DEFAULT false" in db.value("SELECT madlib_keras_fit()")
    assert db.value("SELECT madlib_keras_predict('usage')").count("pred_type") >= 3
    assert "output_table text" in db.value("SELECT gpu_configuration()")


@pytest.mark.greenplum_only
def test_distribution_rules_choose_the_segments(db):
    db.run("CREATE TABLE chosen AS SELECT dbid FROM gp_segment_configuration WHERE role = 'p' AND content = 1")
    call(db, "training_preprocessor_dl", "spots", "repacked", "y", "x", 15, distribution_rules="chosen")
    assert db.column("SELECT DISTINCT gp_segment_id FROM repacked") == [1]
    assert db.value("SELECT distribution_rules FROM repacked_summary") == db.column("SELECT dbid FROM chosen")
    call(db, "madlib_keras_fit", "repacked", *FIT[1:], 2)
    call(db, "madlib_keras_evaluate", "other", "repacked", "result")
    assert db.value("SELECT metric FROM result") > 0.95
    db.run("UPDATE chosen SET dbid = 999")
    error = refusal(db, "training_preprocessor_dl", "spots", "nothing", "y", "x", distribution_rules="chosen")
    assert "primary segments" in error.message_primary


def test_a_tensorboard_callback_gives_a_warning_and_no_files(db, tmp_path):
    fitting = f"batch_size=8, callbacks=[TensorBoard(log_dir='{tmp_path}/logs', histogram_freq=1)]"
    call(db, "madlib_keras_fit", "packed", "other", "archs", 1, "loss=mse, optimizer=sgd", fitting, 2)
    (warning,) = [text for text in db.notices if "TensorBoard" in text]
    assert warning.startswith("WARNING")
    assert db.value("SELECT num_iterations FROM other_summary") == 2
    assert not list(tmp_path.iterdir())


def test_a_network_whose_layers_are_all_frozen_keeps_its_weights(db):
    frozen = db.value("SELECT model_arch FROM model")
    for layer in frozen["config"]:
        layer["config"]["trainable"] = False
    db.run("BEGIN; SELECT load_keras_model('frozen', %s, (SELECT model_weights FROM model))", [json.dumps(frozen)])
    call(db, "madlib_keras_fit", "packed", "other", "frozen", 1, "loss=mse, optimizer=adam", None, 2)
    assert db.value("SELECT a.model_weights = b.model_weights FROM model a, other b")
    assert any(text.startswith("WARNING") and "no trainable weights" in text for text in db.notices)
    db.run("ROLLBACK")


def test_fractional_targets_train_beside_whole_validation_targets(db):
    db.run("""CREATE TABLE slope AS SELECT i AS id, ARRAY[i / 50.0] AS x, ARRAY[i / 25.0, 1 - i / 50.0] AS y
              FROM generate_series(0, 50) i;
              CREATE VIEW ends AS SELECT * FROM slope WHERE id IN (0, 50);
              SELECT training_preprocessor_dl('slope', 'slope_packed', 'y', 'x');
              SELECT validation_preprocessor_dl('ends', 'ends_packed', 'y', 'x', 'slope_packed')""")
    layers = [{"class_name": "Dense", "config": {"units": 2, "batch_input_shape": [None, 1]}}]
    db.run("SELECT load_keras_model('lines', %s)", [json.dumps({"class_name": "Sequential", "config": layers})])
    compile_params = "loss='mse', optimizer='SGD(lr=0.5)'"
    call(
        db,
        "madlib_keras_fit",
        "slope_packed",
        "line",
        "lines",
        1,
        compile_params,
        "batch_size=4",
        20,
        False,
        "ends_packed",
    )
    assert db.value("SELECT validation_loss_final FROM line_summary") < 1e-4
    assert db.value("SELECT madlib_predict('line', ARRAY[0.3])::real[]") == pytest.approx([0.6, 0.7], abs=0.01)


def test_a_loss_for_counts_refuses_a_negative_target(db):
    db.run("""CREATE VIEW debts AS SELECT x, ARRAY[id, 1, 0.5 - id % 2 * 3]::real[] AS y FROM spots;
              SELECT training_preprocessor_dl('debts', 'debts_packed', 'y', 'x')""")
    error = refusal(db, "madlib_keras_fit", "debts_packed", "never", "archs", 1, "loss=poisson, optimizer=sgd", "", 1)
    assert error.message_primary.startswith(
        'the loss "poisson" needs a target that is never negative, but "y" holds about -2.5'
    )

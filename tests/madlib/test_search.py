"""Model selection and AutoML."""

import re

import pytest

from tests.support import madlib
from tests.support.madlib import COMPILE, call, columns, drop, mlp, refusal, some_weights, weights

GRID = """{'loss': ['categorical_crossentropy'], 'metrics': ['accuracy'],
           'optimizer_params_list': [{'optimizer': ['Adam'], 'lr': [0.0001, 0.1, 'log']}]}"""
AUTOML = ("packed", "models", "archs", "mst", [1], GRID, "{'batch_size': [5]}")
MODEL_COLUMNS = f"mst_key integer, model_weights bytea, model_arch json, __dist_key__ integer, {madlib.OWN_COLUMNS}"
INFO_COLUMNS = (
    "mst_key integer, model_id integer, compile_params text, fit_params text, model_type text, model_size float8, "
    f"metrics_elapsed_time float8[], {madlib.METRIC_COLUMNS}"
)
SUMMARY_COLUMNS = (
    "source_table text, validation_table text, model text, model_info text, dependent_varname text[], "
    "independent_varname text[], model_arch_table text, model_selection_table text, {}, name text, description text, "
    "start_training_time timestamp, end_training_time timestamp, madlib_version text, num_classes integer[], "
    "y_class_values text[], dependent_vartype text[], normalizing_const real"
)


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    madlib.create_spots(db)


@pytest.fixture(autouse=True)
def _no_outputs(db):
    yield
    drop(db, "mst", "models", "result")


def with_rates(*rates):
    return [COMPILE.replace("0.05", str(rate)) for rate in rates]


def test_load_model_selection_table(db):
    respelt = """metrics=["accuracy"],optimizer=Adam(lr=0.05), loss=categorical_crossentropy"""
    call(db, "load_model_selection_table", "archs", "mst", [1, 1], [COMPILE, respelt], ["epochs=1", "epochs=2"])
    assert columns(db, "mst") == "mst_key integer, model_id integer, compile_params varchar, fit_params varchar"
    db.run("INSERT INTO mst (model_id, compile_params, fit_params) VALUES (1, %s, 'epochs=3')", [COMPILE])
    assert db.rows("SELECT * FROM mst ORDER BY 1") == [(key, 1, COMPILE, f"epochs={key}") for key in (1, 2, 3)]
    assert db.dicts("SELECT * FROM mst_summary") == [{"model_arch_table": "archs", "object_table": None}]
    error = refusal(db, "load_model_selection_table", "archs", "result", [1], ["loss=mse, optimizer=adan"], [""])
    assert error.message_primary == 'unknown optimizer "adan"'


def test_generate_model_configs_appends_and_repeats_itself(db):
    for table in ("mst", "result", "mst"):
        call(db, "generate_model_configs", "archs", table, [1], GRID, "{'epochs': [1, 2]}", "Rand", 3, 42)
    assert db.rows("SELECT * FROM mst ORDER BY 1 LIMIT 3") == db.rows("SELECT * FROM result ORDER BY 1")
    assert db.rows("SELECT max(mst_key), count(DISTINCT compile_params) FROM mst") == [(6, 6)]
    call(db, "load_keras_model", "models", mlp())
    error = refusal(db, "generate_model_configs", "models", "mst", [1], GRID, "{}", "random", 1)
    assert "must be 'archs' to append" in error.message_primary


def test_a_search_is_bounded_by_its_space_and_by_its_size(db):
    grid = "{'loss': ['mse'], 'optimizer': ['adam', 'sgd']}"
    call(db, "generate_model_configs", "archs", "mst", [1], grid, "{}", "random", 5)
    assert db.value("SELECT count(*) FROM mst") == 2 and "2 configurations instead of 5" in db.notices[-1]
    wordy = f"{{'verbose': ['{'x' * 9000}']}}"
    error = refusal(db, "generate_model_configs", "archs", "result", [1], grid, wordy, "random", 10000)
    assert "characters in all" in error.message_primary


def test_fit_multiple_model(db):
    call(db, "load_model_selection_table", "archs", "mst", [1], with_rates(0.0001, 0.05, 1e38), ["batch_size=5"])
    call(db, "madlib_keras_fit_multiple_model", "packed", "models", "mst", 3, False, "packed", 2)
    assert any("NaN or infinite for mst_key 3" in notice for notice in db.notices)
    assert (columns(db, "models"), columns(db, "models_info")) == (MODEL_COLUMNS, INFO_COLUMNS)
    middle = "object_table text, num_iterations integer, metrics_compute_frequency integer, warm_start boolean"
    assert columns(db, "models_summary") == SUMMARY_COLUMNS.format(middle) + ", metrics_iters integer[]"
    assert db.rows("SELECT num_classes, metrics_iters, model_info FROM models_summary") == [
        ([3], [2, 3], "models_info")
    ]

    slow, best, _ = db.column("SELECT validation_loss_final FROM models_info ORDER BY mst_key")
    call(db, "madlib_keras_evaluate", "models", "packed", "result", None, 1)
    assert db.value("SELECT loss FROM result") == pytest.approx(slow, abs=1e-5) and slow > 10 * best
    assert dict(db.rows("SELECT * FROM madlib_evaluate('models', 'spots')"))["loss"] == pytest.approx(best, abs=1e-5)
    assert "mst_key must be given" in refusal(db, "madlib_keras_evaluate", "models", "packed", "x").message_primary

    db.run("UPDATE mst SET mst_key = 4, compile_params = %s WHERE mst_key = 3", with_rates(0.0002))
    call(db, "madlib_keras_fit_multiple_model", "packed", "models", "mst", 1, False, None, None, True)
    losses = dict(db.rows("SELECT mst_key, training_loss_final FROM models_info"))
    assert losses.keys() == {1, 2, 4} and losses[2] < best and losses[1] < slow < losses[4]


def test_every_model_sees_every_shard_once_in_each_iteration(db):
    """With tiny steps, the order of the rows hardly matters, so a whole pass moves any model by the same amount."""
    call(db, "load_keras_model", "archs", mlp(), some_weights())
    model_id = db.value("SELECT max(model_id) FROM archs")
    compilings = [f"loss=categorical_crossentropy, optimizer=SGD(lr={rate})" for rate in (1e-4, 2e-4, 3e-4, 4e-4)]
    call(db, "load_model_selection_table", "archs", "mst", [model_id], compilings, ["batch_size=5"])
    call(db, "madlib_keras_fit_multiple_model", "packed", "models", "mst", 1, False)
    rows = db.rows("SELECT x::float8[], ascii(y) - ascii('a') FROM spots")
    errors = madlib.forward(some_weights(), [[a / 2, b / 2] for (a, b), _ in rows])
    errors[range(90), [y for _, y in rows]] -= 1
    for key in (1, 2, 3, 4):
        before, after = (
            memoryview(w).cast("f")[30:] for w in (some_weights(), weights(db, "models", f"mst_key = {key}"))
        )
        moved = [(old - new) / (key * 1e-4) for old, new in zip(before, after, strict=True)]
        assert moved == pytest.approx(errors.sum(axis=0) / 5, rel=0.02, abs=0.02)


def test_hopping_keeps_weights_out_of_plans(db):
    call(db, "load_keras_model", "large", mlp(20000), some_weights(120003))
    call(db, "load_model_selection_table", "large", "mst", [1], with_rates(1e-4, 1e-5), ["batch_size=15"])
    watch = "gp_max_plan_size = '200kB'" if db.is_greenplum else "debug_print_plan = on; SET client_min_messages = log"
    db.run(f"SET debug_pretty_print = off; SET {watch}")
    try:
        call(db, "madlib_keras_fit_multiple_model", "packed", "models", "mst", 1, False)
        call(db, "madlib_keras_predict_byom", "large", 1, "spots", "id", "x", "result")
    finally:
        db.run("RESET ALL")
        db.use_schema(db.schema)
    sizes = [int(size) for plan in db.notices for size in re.findall(r":constvalue\s+(\d+)", plan)]
    assert db.is_greenplum or max(sizes) < 200_000
    assert db.rows("SELECT count(DISTINCT model_weights), min(length(model_weights)) FROM models") == [(2, 480012)]


def test_hyperband(db):
    call(db, "hyperband_schedule", "result", 3)
    assert db.dicts("SELECT * FROM result WHERE i = 1") == [{"s": 1, "i": 1, "n_i": 1, "r_i": 3}]
    call(db, "madlib_keras_automl", *AUTOML, automl_params="R=3")
    assert columns(db, "models_info") == f"{INFO_COLUMNS}, metrics_iters integer[], s integer, i integer"
    middle = (
        "automl_method text, automl_params text, random_state text, object_table text, use_gpus boolean, "
        "metrics_compute_frequency integer"
    )
    assert (columns(db, "models"), columns(db, "models_summary")) == (MODEL_COLUMNS, SUMMARY_COLUMNS.format(middle))
    assert db.rows("SELECT s, i, metrics_iters FROM models_info ORDER BY s DESC, training_loss[1]") == [
        *[(1, 1, [1, 4]), (1, 0, [1]), (1, 0, [1])],
        *[(0, 0, [3])] * 2,
    ]
    chosen = (
        "SELECT mst_key, model_id, compile_params, fit_params FROM models_info ORDER BY training_loss_final LIMIT 1"
    )
    assert db.dicts("SELECT * FROM mst") == db.dicts(chosen)
    assert db.value("SELECT avg((madlib_predict('models', s) = y)::int) FROM spots s") > 0.95


@pytest.mark.parametrize("algorithm", ["tpe", "rand"])
def test_hyperopt(db, algorithm):
    call(db, "madlib_keras_automl", *AUTOML, "HyperOpt", f"num_configs=4, num_iterations=1, algorithm={algorithm}", 7)
    assert columns(db, "models_info") == f"{INFO_COLUMNS}, metrics_iters integer[]"
    assert db.rows("SELECT count(DISTINCT compile_params), max(metrics_iters) FROM models_info") == [(4, [1])]
    assert db.column("SELECT mst_key FROM mst") == db.column(
        "SELECT mst_key FROM models_info ORDER BY training_loss_final LIMIT 1"
    )


@pytest.mark.parametrize(
    ("method", "settings", "words"),
    [
        ("bayes", None, "automl_method must be"),
        ("hyperband", "r=9", 'unknown key "r"'),
        ("hyperband", "R=2", "R must be at least eta"),
        ("hyperband", "skip_last=2", "skip_last must be from 0 to 1"),
        ("hyperband", "R=2000000000", "the limit is 10000"),
        ("hyperopt", "algorithm=anneal", "tpe or rand"),
    ],
)
def test_refusals(db, method, settings, words):
    assert words in refusal(db, "madlib_keras_automl", *AUTOML, method, settings).message_primary

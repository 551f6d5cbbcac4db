"""After ALTER TABLE, a model's other tables are never read, overwritten or dropped as another model's."""

import pytest

from tests.support import fits, small_model

WARM_START = "SELECT madlib_fit('points', %s, 'side', epochs := 1, warm_start := true)"
HISTORY = "SELECT * FROM madlib_history(%s)"
SEARCH = "SELECT madlib_keras_fit_multiple_model('packed', %s, 'choices', 1)"


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    small_model.create_model(db)
    fits.fit(db, "points", "other", "side", epochs=2)


@pytest.fixture(autouse=True)
def _in_a_transaction(db):
    db.run("BEGIN")


def refusal(db, sql, params=None):
    db.run("SAVEPOINT before")
    error = db.error(sql, params)
    db.run("ROLLBACK TO before")
    assert error.sqlstate == "55000"
    return error


def swap_in_other(db):
    db.run("ALTER TABLE m RENAME TO old; ALTER TABLE other RENAME TO m")


def test_tables_that_are_renamed_together_stay_one_model(db):
    history = db.rows(HISTORY, ["m"])
    for suffix in "", "_summary", "_state":
        db.run(f"ALTER TABLE m{suffix} RENAME TO renamed{suffix}")
    assert db.rows(HISTORY, ["renamed"]) == history
    db.run(WARM_START, ["renamed"])
    assert fits.notices(db, "found no") == []
    db.run(small_model.FIT)


def test_a_model_renamed_alone_predicts_and_says_what_it_lacks(db):
    outputs = small_model.outputs(db)
    db.run("ALTER TABLE m RENAME TO alone")
    assert small_model.outputs(db, "alone") == outputs
    assert db.rows(HISTORY, ["alone"]) == []
    assert len(fits.notices(db, "alone_summary, so no history. When you rename")) == 1


@pytest.mark.parametrize("written_by", ["this release", "0.1.0"])
def test_another_models_tables_are_named_and_the_hint_returns_them(db, written_by):
    if written_by == "0.1.0":
        db.run("""UPDATE m_summary SET arguments = '{"seed": 0}'""")
    history = db.rows(HISTORY, ["m"])
    swap_in_other(db)
    for sql, params in (HISTORY, ["m"]), (WARM_START, ["m"]), (small_model.FIT, None):
        error = refusal(db, sql, params)
        assert f"belongs to the model {db.schema}.old, not to {db.schema}.m" in error.message_primary
    listed = db.rows("SELECT metrics, problem FROM madlib_models() WHERE model = %s", [f"{db.schema}.m"])
    assert [(metrics, "belongs to" in problem) for metrics, problem in listed] == [(None, True)]
    db.run(error.message_hint)
    assert db.rows(HISTORY, ["old"]) == history


def test_a_new_fit_spares_the_tables_of_a_model_that_moved_away(db):
    elsewhere = f"{db.schema}_elsewhere"
    history = db.rows(HISTORY, ["m"])
    db.run(f"CREATE SCHEMA {elsewhere}; ALTER TABLE m SET SCHEMA {elsewhere}")
    db.run(refusal(db, small_model.FIT).message_hint)
    db.run(small_model.FIT)
    assert db.rows(HISTORY, [f"{elsewhere}.m"]) == history


def test_what_a_dropped_model_left_is_not_read_but_may_be_replaced(db):
    swap_in_other(db)
    db.run("DROP TABLE old")
    for sql in HISTORY, WARM_START:
        assert "belongs to another fit" in refusal(db, sql, ["m"]).message_primary
    db.run(small_model.FIT)
    assert fits.history(db, "m", "training") != []


def test_dropping_a_model_spares_another_models_tables(db):
    swap_in_other(db)
    assert db.value("SELECT madlib_drop('m')") == [f"{db.schema}.m"]
    assert {"m_summary", "m_state"} <= set(fits.relations(db))


def test_another_searchs_results_do_not_choose_the_best_model(db):
    network = """{"class_name": "Sequential", "config": {"layers": [
        {"class_name": "Dense", "config": {"units": 2, "activation": "softmax", "batch_input_shape": [null, 1]}}]}}"""
    db.run(
        """CREATE VIEW arrays AS SELECT ARRAY[x] AS xs, side FROM points;
           SELECT training_preprocessor_dl('arrays', 'packed', 'side', 'xs');
           SELECT load_keras_model('networks', %s::json);
           SELECT load_model_selection_table('networks', 'choices', ARRAY[1], ARRAY[%s], ARRAY['batch_size=32'])""",
        [network, "loss='categorical_crossentropy', optimizer='sgd'"],
    )
    for name in "first", "second":
        db.run(SEARCH, [name])
    assert db.rows(HISTORY, ["first"]) != []
    db.run("ALTER TABLE first RENAME TO earlier; ALTER TABLE second RENAME TO first")
    error = refusal(db, "SELECT madlib_predict('first', ARRAY[0.5])")
    assert f"first_info belongs to the model {db.schema}.earlier" in error.message_primary
    db.run(error.message_hint)
    assert db.value("SELECT madlib_predict('earlier', ARRAY[0.5])") in ("left", "right")

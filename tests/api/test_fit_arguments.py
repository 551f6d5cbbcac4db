"""Every argument of madlib_fit: what it does, and what it refuses."""

import numpy as np
import pytest

from tests.support import fits
from tests.support.networks import layer, sequential
from tests.support.soak import soak_only

DROPOUT = [layer("Dense", units=8, activation="relu"), layer("Dropout", rate=0.2)]


@pytest.fixture(scope="module", autouse=True)
def _points(db):
    db.run("""CREATE TABLE points AS SELECT i AS id, sin(i) AS a, cos(3 * i) AS b, i % 4 AS c,
                  CASE WHEN sin(i) > 0.5 THEN 'high' WHEN cos(3 * i) > 0 THEN 'right' ELSE 'left' END AS y
              FROM generate_series(1, 200) i;
              CREATE VIEW signs AS SELECT id, a, b, a > 0 AS y FROM points;
              CREATE VIEW flipped AS SELECT id, a, b, NOT y AS y FROM signs""")


def arguments_of(db, model):
    return db.value(f"SELECT arguments FROM {model}_summary")


@pytest.fixture(scope="module")
def halfway(db):
    """Two epochs of a network with randomness of its own, and the result and notices of four."""
    arguments = {"architecture": DROPOUT, "optimizer": "Adam(lr=0.01)", "batch_size": 16, "seed": -7}
    layout = {"exclude": ["c"], "shards": 2, "buffer_size": 30, "validation_split": 0.25}
    fits.fit(db, "points", "halfway", "y", epochs=2, **arguments, **layout)
    db.notices.clear()
    return fits.fit(db, "points", "whole", "y", epochs=4, **arguments, **layout), fits.notices(db, "epoch ")


def test_the_result_the_history_and_the_notices_tell_one_story(db, halfway):
    result, notices = halfway
    assert (result["model"], result["features"], result["epochs"]) == (f"{db.schema}.whole", ["a", "b"], 4)
    assert result["rows"] + result["validation_rows"] == 200 and 35 <= result["validation_rows"] <= 65
    losses, validation = fits.history(db, "whole", "training"), fits.history(db, "whole", "validation")
    assert [losses[-1], validation[-1]] == pytest.approx(
        [result["metrics"]["loss"], result["validation_metrics"]["loss"]]
    )
    assert len(notices) == 4 and losses[-1] < losses[0]
    for epoch, notice in enumerate(notices):
        assert notice.startswith(f"epoch {epoch + 1} of 4: loss {losses[epoch]:.4g}, accuracy ")
        assert f"; validation loss {validation[epoch]:.4g}, accuracy " in notice and notice.endswith(" s)")
    recorded = {name: arguments_of(db, "whole")[name] for name in ("seed", "shards", "threads", "buffer_size")}
    assert recorded == {"seed": -7, "shards": 2, "threads": 1, "buffer_size": 30}


def test_two_epochs_and_a_warm_start_of_two_equal_four(db, halfway):
    state = "SELECT md5(bytes) FROM {}_state"
    db.run("BEGIN")
    assert fits.weights(db, "halfway") != fits.weights(db, "whole")
    fits.fit(db, "points", "halfway", "y", warm_start=True, epochs=2, shards=2, buffer_size=30, validation_split=0.25)
    assert fits.weights(db, "halfway") == fits.weights(db, "whole")
    assert db.value(state.format("halfway")) == db.value(state.format("whole"))
    assert fits.history(db, "halfway", "validation") == fits.history(db, "whole", "validation")
    assert not fits.notices(db, "starts afresh")
    db.run("DROP TABLE halfway_state")
    fits.fit(db, "points", "halfway", "y", warm_start=True, epochs=1, shards=2)
    assert fits.notices(db, "starts afresh") == [
        f"found no state for this optimizer in {db.schema}.halfway_state, so the optimizer starts afresh"
    ]


def test_a_warm_start_on_other_rows_keeps_the_encoding_and_takes_a_new_optimizer(db, halfway):
    encoding, before = db.value("SELECT encoding FROM halfway"), fits.weights(db, "halfway")
    db.run("BEGIN; CREATE VIEW later AS SELECT y, b, a + 5 AS a FROM points WHERE y <> 'high'")
    fits.fit(db, "later", "halfway", "y", warm_start=True, epochs=1, optimizer="SGD(learning_rate=0)")
    assert db.value("SELECT encoding FROM halfway") == encoding
    assert fits.weights(db, "halfway") == before
    assert fits.notices(db, "starts afresh") == [
        "the stored state is that of Adam(lr=0.01), so SGD(learning_rate=0) starts afresh"
    ]


@pytest.mark.parametrize(
    ("select_list", "target", "arguments", "words"),
    [
        ("a, b, CASE id WHEN 5 THEN 'new' ELSE y END AS y", "y", {}, '"y" has new ones: new'),
        ("*", "c", {}, "cannot change the target"),
        ("*", "y", {"task": "regression"}, "cannot change the task"),
        ("*", "y", {"features": ["a", "c"]}, "cannot change the features"),
        ("*", "y", {"exclude": ["a"]}, "cannot change the features"),
        ("a, y", "y", {}, 'column "b" does not exist'),
    ],
)
def test_a_warm_start_refuses_another_problem(db, halfway, select_list, target, arguments, words):
    db.run(f"DROP VIEW IF EXISTS other; CREATE VIEW other AS SELECT {select_list} FROM points")
    assert words in fits.refusal(db, "other", target, "halfway", warm_start=True, **arguments).message_primary


def test_a_model_is_overwritten_only_when_asked(db, halfway):
    error = fits.refusal(db, "points", "y", "halfway")
    assert error.sqlstate == "42P07" and "replace := true" in error.message_hint
    assert fits.refusal(db, "signs", "y", "points", replace=True).sqlstate == "42809"
    db.run("BEGIN")
    result = fits.fit(
        db, "points", "halfway", "c", replace=True, task="regression", features=["B", "id"], epochs=1, threads=2
    )
    assert (result["task"], result["features"], result["validation_metrics"]) == ("regression", ["b", "id"], None)
    assert len(fits.history(db, "halfway", "training")) == 1 and arguments_of(db, "halfway")["threads"] == 2


def test_early_stopping_keeps_the_weights_of_the_best_epoch(db):
    # The more the model learns, the worse it does on these rows, but not at first.
    db.run("CREATE VIEW noisy AS SELECT a, b, y <> (id % 4 = 0) AS y FROM signs")
    arguments = {"architecture": [], "optimizer": "Adam(learning_rate=0.03)", "validation_table": "noisy"}
    result = fits.fit(db, "signs", "stopped", "y", patience=3, **arguments)
    losses = fits.history(db, "stopped", "validation")
    best = int(np.argmin(losses)) + 1
    assert (result["rows"], result["validation_rows"], result["best_epoch"]) == (200, 200, best)
    assert 1 < best < result["epochs"] == len(losses) <= best + 3
    scores = fits.evaluate(db, "stopped", "noisy")
    assert result["validation_metrics"] == pytest.approx({name: scores[name] for name in ("loss", "accuracy")})
    fits.fit(db, "signs", "cut_short", "y", epochs=best, **arguments)
    assert fits.weights(db, "stopped") == fits.weights(db, "cut_short")
    assert db.value("SELECT md5(bytes) FROM stopped_state") == db.value("SELECT md5(bytes) FROM cut_short_state")


def test_a_number_of_epochs_is_exact_and_fast_ones_share_a_notice(db):
    result = fits.fit(db, "signs", "stubborn", "y", epochs=40, validation_table="flipped", **fits.LINEAR)
    assert result["epochs"] == result["best_epoch"] == 40
    assert result["validation_metrics"]["accuracy"] < 0.1
    notices = fits.notices(db, "epoch ")
    assert notices[-1].startswith("epoch 40 of 40") and 11 <= len(notices) <= 11 + result["seconds"]


def test_a_validation_table_with_other_labels_is_refused(db):
    db.run("CREATE VIEW shouted AS SELECT a, b, c, y || '!' AS y FROM points")
    error = fits.refusal(db, "points", "y", validation_table="shouted", architecture=[])
    assert error.sqlstate == "22000" and "validation table's labels" in error.message_primary


def test_sgd_takes_the_steps_that_its_arguments_say(db):
    """Two steps over the whole table, by hand: row weights, momentum without Nesterov, and a named loss."""
    zeros = sequential([2], layer("Dense", units=1, activation="sigmoid", kernel_initializer="zeros"))
    optimizer = "SGD(learning_rate=0.5, momentum=0.9, nesterov=False)"
    db.run("CREATE VIEW weighted AS SELECT a, b, y, 1 + 2 * y::int AS w FROM signs")
    result = fits.fit(
        db, "weighted", "by_hand", "y", architecture=zeros, optimizer=optimizer, loss="binary_crossentropy",
        metrics=["accuracy", "Recall"], weights="w", batch_size=1000, epochs=2, shards=1,
    )  # fmt: skip
    rows = np.array(db.rows("SELECT a, b, y::int FROM signs"))
    inputs, truth = np.c_[(rows[:, :2] - rows[:, :2].mean(0)) / rows[:, :2].std(0), np.ones(200)], rows[:, 2]
    expected = velocity = np.zeros(3)
    for _ in range(2):
        errors = (1 / (1 + np.exp(-inputs @ expected)) - truth) * (1 + 2 * truth) / np.mean(1 + 2 * truth)
        velocity = 0.9 * velocity - 0.5 * inputs.T @ errors / 200
        expected = expected + velocity
    assert np.frombuffer(fits.weights(db, "by_hand"), "f4") == pytest.approx(expected, abs=1e-5)
    assert set(result["metrics"]) == {"loss", "accuracy", "Recall"}
    scores = fits.evaluate(db, "by_hand", "weighted")
    assert scores["accuracy"] == pytest.approx(np.average((inputs @ expected > 0) == truth, weights=1 + 2 * truth))
    assert scores["Recall"] == pytest.approx(np.mean((inputs @ expected)[truth == 1] > 0))


def test_balanced_class_weights_and_numbers_as_classes(db):
    db.run("CREATE VIEW halves AS SELECT a, least(c, 1) + 0.5 AS y FROM points")
    fits.fit(db, "halves", "balanced", "y", task="Classification", class_weight="balanced", epochs=1, architecture=[])
    assert db.value("SELECT encoding FROM balanced")["targets"][0]["weights"] == pytest.approx([2, 2 / 3])


KERAS_2 = {
    "class_name": "Sequential",
    "keras_version": "2.2.4",
    "backend": "tensorflow",
    "config": [
        layer("Dense", name="hidden", units=8, activation="tanh", batch_input_shape=[None, 2], dtype="float32"),
        layer("Dense", name="out", units=3, activation="softmax"),
    ],
}


def keras_3_logits():
    import keras

    inputs = keras.Input((2,))
    hidden = keras.layers.Concatenate()([inputs, keras.layers.Dense(8, activation="relu")(inputs)])
    return keras.Model(inputs, keras.layers.Dense(3)(hidden)).to_json()


@pytest.mark.parametrize(
    ("source", "architecture", "loss"),
    [
        ("points", lambda: KERAS_2, "sparse_categorical_crossentropy"),
        ("points", keras_3_logits, None),
        ("signs", lambda: sequential([2], layer("Dense", units=1)), "bce"),
        ("signs", list, "CategoricalCrossentropy(from_logits=True)"),
    ],
    ids=["Keras 2", "Keras 3 logits", "one logit", "logits by the loss"],
)
def test_a_users_network_learns_and_gives_probabilities(db, source, architecture, loss):
    arguments = {**fits.LINEAR, "architecture": architecture(), "features": ["a", "b"]}
    fits.fit(db, source, "own", "y", loss=loss, epochs=15, replace=True, **arguments)
    rows = db.rows(f"SELECT y::text, madlib_predict_proba('own', s) FROM {source} s")
    assert [sum(each.values()) for _, each in rows] == pytest.approx([1] * 200)
    scores = fits.evaluate(db, "own", source)
    assert scores["accuracy"] > 0.93
    assert scores["loss"] == pytest.approx(-np.mean([np.log(each[label]) for label, each in rows]), rel=1e-3)


def ending(units, activation="softmax", inputs=3):
    return sequential([inputs], layer("Dense", units=units, activation=activation))


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "words"),
    [
        ({"source": "Nowhere"}, "42P01", "'Nowhere' does not exist"),
        ({"source": None}, "42602", "NULL/empty"),
        ({"source": "points WHERE x > 0"}, "42602", "one SELECT"),
        ({"model": "m" * 56}, "42622", "limit of 55 bytes"),
        ({"model": "nowhere.m"}, "3F000", "nowhere"),
        ({"target": "yy"}, "42703", 'Did you mean "y"?'),
        ({"target": None}, "42703", "target is NULL"),
        ({"features": ["a", "a + b"]}, "42703", "in a view"),
        ({"features": ["a", "y"]}, "22023", "cannot also be a feature"),
        ({"features": "{}"}, "22023", "features is empty"),
        ({"features": ["a", None]}, "22023", "no NULL"),
        ({"features": ["a"], "exclude": ["a"]}, "22023", "also in exclude"),
        ({"exclude": ["d"]}, "42703", '"d" does not exist'),
        ({"exclude": ["id", "a", "b", "c"]}, "22000", "no column to learn from"),
        ({"task": "regresion"}, "22023", 'Did you mean "regression"?'),
        ({"task": "regression"}, "42804", "regression needs a number"),
        ({"architecture": "42"}, "22023", "architecture"),
        ({"architecture": "[64, 32]"}, "22023", 'like {"class_name": "Dense", "config": {"units": 64'),
        ({"architecture": ending(4)}, "22023", 'the output layer has 4 units, but the target "y" has 3 classes'),
        ({"architecture": ending(3, inputs=5)}, "22023", "input of shape [5], but the data gives [3]"),
        ({"source": "signs", "architecture": ending(1, inputs=2)}, "22023", "one unit with softmax"),
        ({"source": "signs", "architecture": ending(1, "sigmoid", 2), "loss": "categorical_crossentropy"}, "22023",
         "an output unit for each class"),
        ({"optimizer": "rmsprob"}, "22023", 'Did you mean "RMSprop"?'),
        ({"optimizer": "SGD(learning_rate=0.1"}, "22023", "optimizer"),
        ({"loss": "msee"}, "22023", 'unknown loss "msee"'),
        ({"target": "a", "loss": "binary_crossentropy"}, "22023", "is for classes"),
        ({"metrics": ["acuracy"], "architecture": []}, "22023", 'Did you mean "accuracy"?'),
        ({"metrics": ["f1"], "architecture": []}, "22023", "F1Score(average='macro')"),
        ({"class_weight": '{"hihg": 2}'}, "22023", 'Did you mean "high"?'),
        ({"class_weight": '{"high": -1}'}, "22023", "weights of 0 or more"),
        ({"target": "a", "class_weight": "balanced"}, "22023", "is for classification"),
        *(({name: 0}, "22023", f"{name} must be at least 1")
          for name in ("epochs", "patience", "batch_size", "shards", "threads", "buffer_size")),
        ({"shards": 5000}, "54000", "limit of 1024"),
        ({"buffer_size": 2**31 - 1}, "54000", "buffer_size of at most"),
        ({"validation_split": 1}, "22023", "below 1"),
        ({"validation_split": "NaN"}, "22023", "below 1"),
        ({"validation_split": 0.2, "validation_table": "points"}, "22023", "cannot both be given"),
        ({"validation_table": "nowhere"}, "42P01", "'nowhere' does not exist"),
        ({"validation_table": "signs"}, "42703", '"c" does not exist'),
        ({"warm_start": True}, "42P01", "model 'refused' does not exist"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)  # fmt: skip
def test_a_faulty_argument_is_one_clear_error(db, arguments, sqlstate, words):
    error = fits.refusal(db, **{"source": "points", "target": "y", **arguments})
    assert error.sqlstate == sqlstate
    assert words in f"{error.message_primary} {error.message_hint}"


@soak_only
def test_use_gpus_without_a_gpu_is_an_error(db):
    if db.value("SELECT min(gpus) FROM madlib_version()"):
        pytest.skip("this server has a GPU")
    fits.fit(db, "points", "on_cpu", "y", epochs=1, **fits.LINEAR)  # First, while a worker is warm.
    error = fits.refusal(db, "points", "y", use_gpus=True)
    assert error.sqlstate == "55000" and "no GPU" in error.message_primary
    scoring = db.error("SELECT madlib_predict_table('on_cpu', 'points', 'on_gpu', 'id', use_gpus := true)")
    assert scoring.sqlstate == "55000" and "no GPU" in scoring.message_primary

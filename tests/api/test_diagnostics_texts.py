"""Tuning, evaluating and operating with free text, an encoder and an array in one table, also after a restore."""

import json
import subprocess
from contextlib import closing

import numpy as np
import pytest

from tests.support import encoders, fits
from tests.support.database import Database
from tests.support.server import create_extension, scratch_database, server_bin
from tests.support.soak import soak_only

COLUMNS = "id int, shop int, body text, title text, sensors real[], urgent boolean, hours float8"
FEATURES = ["body", "title", "sensors"]
TEXTS = {"features": FEATURES, "encoding": json.dumps({"body": "text", "title": {"encoder": "tiny"}})}
TITLES = ["my card is lost", "the invoice is wrong", "my parcel is late"]
WORDS = ["".join(word) for word in np.random.default_rng(0).choice([*"aeioulnrst"], (400, 5))]


def drawn(count, seed):
    """Some words are common and many rare, as in real text. The word `outage` costs 8 hours, and a late parcel 4."""
    random = np.random.default_rng(seed)
    for number in range(count):
        urgent, title, sensors = bool(random.random() < 0.3), int(random.integers(3)), random.normal(size=3).tolist()
        words = [WORDS[int(400 ** random.random()) - 1] for _ in range(random.integers(4, 9))] + ["outage"] * urgent
        body = None if number % 20 == 0 and not urgent else " ".join(words)
        hours = 10 + 8 * urgent + 4 * (title == 2) + sensors[0] + random.normal() / 2
        yield number, number % 10, body, TITLES[title], sensors, urgent, hours


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    db.run("SET extra_float_digits = 3")
    encoders.load(db, "tiny")
    fits.load(db, "past", COLUMNS, drawn(600, 1))
    fits.load(db, "fresh", COLUMNS, drawn(400, 2))
    db.notices.clear()
    fits.fit(db, "past", "effort", "hours", validation_table="fresh", epochs=20, **TEXTS)
    search = '{"learning_rate": [1e-6]}'
    fits.fit(db, "past", "urgency", "urgent", search=search, validation_by="shop", epochs=5, **TEXTS, **fits.LINEAR)
    assert fits.notices(db, "WARNING") == []


def verdicts(db, model, source):
    return dict(db.rows("SELECT feature, verdict FROM madlib_drift(%s, %s)", [model, source]))


@pytest.mark.parametrize("model", ["effort", "urgency"])
def test_drift_is_quiet_on_fresh_texts_and_sees_other_ones(db, model):
    db.run("""BEGIN; CREATE VIEW changed AS SELECT translate(body, 'aeiou', 'kwxyz') AS body, sensors,
                  CASE WHEN id % 2 = 0 THEN 'refund please' WHEN id % 4 = 1 THEN title ELSE ' ' END AS title
              FROM fresh""")
    assert verdicts(db, model, "fresh") == dict.fromkeys(FEATURES, "stable")
    assert verdicts(db, model, "changed") == {"body": "drifted", "title": "drifted", "sensors": "stable"}
    missing = dict(db.rows("SELECT feature, missing FROM madlib_drift(%s, 'changed')", [model]))
    assert missing == {
        "body": db.value("SELECT count(*) FROM fresh WHERE body IS NULL") / 400,
        "title": 0.25,
        "sensors": 0,
    }


def test_each_text_has_one_contribution(db):
    row = json.dumps({"body": f"{WORDS[0]} {WORDS[3]} {WORDS[9]} outage", "title": TITLES[2], "sensors": [0, 0, 0]})
    found = db.value("SELECT madlib_explain('effort', %s)", [row])
    assert found["baseline"] == pytest.approx(db.value("SELECT avg(hours) FROM past"), abs=0.7)
    assert found["contributions"] == pytest.approx({"body": 8 * 0.7, "title": 4 * 2 / 3, "sensors": 0}, abs=1.5)
    assert found["baseline"] + sum(found["contributions"].values()) == pytest.approx(found["prediction"])
    found = db.value("SELECT madlib_explain('urgency', %s)", [row])
    assert found["label"] == "true" and max(FEATURES, key=found["contributions"].get) == "body"


def test_intervals_and_thresholds_in_a_read_only_transaction(db):
    db.run("BEGIN READ ONLY")
    covered = db.column("SELECT madlib_predict_interval('effort', f) @> hours::numeric FROM fresh f")
    assert abs(sum(covered) - 0.9 * 401) < 2  # These rows set the width, with the very weights that were stored.
    assert db.value("SELECT max(f1) FROM madlib_roc('urgency', 'fresh')") > 0.9
    assert db.column("SELECT chosen FROM madlib_trials('urgency') ORDER BY trial") == [True, False]


def test_cross_validation(db):
    areas = db.column("SELECT value FROM madlib_cross_validate('urgency', 'past', 2) WHERE metric = 'auc'")
    assert len(areas) == 2 and min(areas) > 0.9


@soak_only
def test_odd_texts_and_arrays_get_the_blame(db):
    fits.fit(db, "past", "anomalies", None, task="anomaly", epochs=6, batch_size=256, **TEXTS)
    usual = {"body": " ".join(WORDS[:6]), "title": TITLES[0], "sensors": [0, 0, 0]}
    score = float(db.value("SELECT madlib_predict('anomalies', %s)", [json.dumps(usual)]))
    assert score < 0.1
    for name, value in {"body": "uuti iio ttlrr ua", "title": "refund please", "sensors": [0, 9, 0]}.items():
        found = db.value("SELECT madlib_explain('anomalies', %s)", [json.dumps({**usual, name: value})])
        assert found["prediction"] > 2 * score and max(FEATURES, key=found["contributions"].get) == name, found


def test_a_restored_copy_answers_the_same(db):
    db.run("SELECT madlib_copy('effort', 'effort_copy')")
    queries = [
        "SELECT madlib_explain('{}', f), madlib_predict_interval('{}', f) FROM fresh f WHERE id < 3 ORDER BY id",
        "SELECT * FROM madlib_drift('{}', 'fresh')",
        "SELECT * FROM madlib_trials('urgency')",
    ]
    with scratch_database() as dsn, closing(Database(dsn)) as restored:
        create_extension(restored)
        dump = subprocess.run([server_bin() / "pg_dump", "-n", db.schema, db.dsn], check=True, stdout=subprocess.PIPE)
        psql = [server_bin() / "psql", "-Xq", "--set=ON_ERROR_STOP=1", dsn]
        subprocess.run(psql, input=dump.stdout, check=True, stdout=subprocess.DEVNULL)
        restored.use_schema(db.schema)
        restored.run("SET extra_float_digits = 3; SELECT madlib_rename('effort_copy', 'moved')")
        for query in queries:
            assert restored.rows(query.replace("{}", "moved")) == db.rows(query.replace("{}", "effort")) != []

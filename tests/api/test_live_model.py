"""A model that is in use, and its next fit: stored scores, triggers, keys behind views, and losses that compare."""

import numpy as np
import pytest

from pgkeras.db.triggers import assigned_after_predicting
from pgkeras.engine.survey import likeness
from tests.support import fits
from tests.support.soak import soak_only

QUICK = {"epochs": 6, "shards": 1, "replace": True, **fits.LINEAR}
DATA = ["age", "speed", "cover"]
RISK = "(madlib_predict_proba('first', {}) ->> 'true')::float8"


def drawn(rows):
    random = np.random.default_rng(3)
    for number in range(rows):
        age, speed, secret = random.normal(size=3).tolist()
        cover = str(random.choice(["basic", "full", "fleet"]))
        chance = float(1 / (1 + np.exp(age - 1.5 * speed - (cover == "fleet") - 1.5 * secret)))
        cost = 900 + 200 * speed - 80 * age + 30 * random.normal()
        yield number * 7, age, speed, cover, chance, bool(random.random() < chance), cost


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    columns = "id int PRIMARY KEY, age float8, speed float8, cover text, bureau float8, crashed boolean, cost float8"
    fits.load(db, "policies", columns, drawn(900))
    fits.fit(db, "policies", "first", "crashed", features=DATA, **QUICK)
    fits.fit(db, "policies", "price", "cost", features=DATA, **QUICK)


def test_a_fit_leaves_out_every_form_of_a_stored_score_and_keeps_other_scores(db):
    risk = RISK.format("p")
    db.run("SELECT madlib_predict_table('first', 'policies', 'predicted', 'id')")
    db.run(f"""CREATE TABLE scored AS SELECT age, speed, cover, bureau, crashed, s.probability AS confidence,
                   s.prediction AS label, {risk} AS risk, round(100 * {risk}) AS percent, {risk} > 0.8 AS alert,
                   CASE WHEN id > 4000 THEN round({risk}::numeric, 1) END AS recent, age > 1 AS senior,
                   (ARRAY['low', 'middle', 'high'])[1 + floor(2.999 * {risk})::int] AS band,
                   madlib_predict_proba('first', p) AS chances, (madlib_predict_proba('first', p) ->> 'false') AS safe,
                   age * speed AS product
               FROM policies p JOIN predicted s USING (id)""")
    db.run("CREATE VIEW shown AS SELECT * FROM scored")
    kept = [*DATA, "bureau", "senior", "product"]
    assert fits.fit(db, "shown", "second", "crashed", **QUICK)["features"] == kept
    assert '"risk" (a stored prediction of' in fits.notices(db, "left out")[-1]
    db.run("SELECT madlib_rename('first', 'gone'); UPDATE gone SET encoding = '{}'")
    try:  # The model that wrote the scores is no longer there to compare with.
        assert fits.fit(db, "scored", "second", "crashed", **QUICK)["features"] == kept
        db.run(
            "CREATE VIEW namesake AS SELECT age, speed, cover, bureau, senior, product, "
            "sin(99 * age) AS risk, crashed FROM scored"
        )
        assert "risk" in fits.fit(db, "namesake", "unrelated", "crashed", **QUICK)["features"]
    finally:
        fits.fit(db, "policies", "first", "crashed", features=DATA, **QUICK)
    assert "risk" in fits.fit(db, "scored", "third", "crashed", encoding='{"risk": "number"}', **QUICK)["features"]


def test_a_stored_price_is_left_out_and_a_better_estimate_is_kept(db):
    db.run("""CREATE TABLE priced AS SELECT age, speed, cover, cost,
                  round(madlib_predict('price', p)::numeric, -1) AS quote, cost + 10 * sin(id) AS invoice
              FROM policies p""")
    assert fits.fit(db, "priced", "next_price", "cost", **QUICK)["features"] == [*DATA, "invoice"]


def test_an_earlier_fit_s_scores_are_like_the_model_s_and_a_source_that_knows_more_is_not():
    logits, secret, wobble, luck = np.random.default_rng(0).normal(size=(4, 3000))

    def chance(values):
        return 1 / (1 + np.exp(-values))

    truths = (luck < 2 * logits + secret).astype(float).tolist()
    model = chance(2.4 * logits).tolist()
    assert likeness.is_like(chance(2.3 * logits + wobble / 4).tolist(), model, truths)
    assert not likeness.is_like(chance(3.4 * logits + 1.7 * secret).tolist(), model, truths)
    assert not likeness.is_like(chance(2.4 * logits + secret / 2).tolist(), model, truths)


def test_the_columns_that_a_trigger_sets_after_it_predicts():
    body = """DECLARE p jsonb; BEGIN NEW.zip := trim(NEW.zip); -- madlib_predict('m', NEW);
        NEW.city := 'madlib_predict(;'; p := madlib_predict_proba('m', NEW);
        IF NEW.age = 3 THEN new."Risk" = p ->> 'true'; END IF; NEW.zip := upper(NEW.zip);
        NEW.channel := lower(NEW.channel); NEW.kept := coalesce(NEW.kept, madlib_predict('m', NEW));
        SELECT 1, 2 INTO NEW.Flag, NEW.band FROM t WHERE NEW.speed = 1; RETURN NEW; END"""
    assert assigned_after_predicting(body) == {"Risk", "flag", "band", "kept"}


@pytest.mark.postgres_only("Greenplum 6 has no generated columns")
def test_a_trigger_scores_generated_columns_and_its_scores_are_no_features(db):
    db.run("""CREATE TABLE live (id int PRIMARY KEY, notes text, pace float8, crashed boolean, risk float8,
                  again float8, age float8 GENERATED ALWAYS AS (length(notes) / 1000.0) STORED, cover text,
                  speed numeric(6, 1) GENERATED ALWAYS AS (pace / 2) STORED)""")
    db.run(f"""CREATE FUNCTION score() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.cover := lower(NEW.cover);
                   NEW.risk := {RISK.format("NEW")}; NEW.again := {RISK.format("to_jsonb(NEW)")}; RETURN NEW; END $$;
               CREATE TRIGGER score BEFORE INSERT OR UPDATE ON live FOR EACH ROW EXECUTE PROCEDURE score();
               INSERT INTO live (id, notes, pace, cover, crashed)
               SELECT id, repeat('x', id), nullif(2 * speed * sign(id), 0), cover, crashed
               FROM policies WHERE id < 2000;
               UPDATE live SET pace = pace + 1 WHERE id > 1500""")
    stored = np.array(db.rows(f"SELECT {RISK.format('l')}, risk, again FROM live l"))
    assert stored[:, 1] == pytest.approx(stored[:, 0]) and stored[:, 2] == pytest.approx(stored[:, 0])

    db.run("CREATE VIEW renamed AS SELECT age, pace, cover, risk AS r, again AS a, crashed AS hit FROM live")
    assert fits.fit(db, "renamed", "refit", "hit", **QUICK)["features"] == ["age", "pace", "cover"]

    db.run("""CREATE OR REPLACE FUNCTION score() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                  PERFORM madlib_predict('first', to_jsonb(NEW) - 'pace'); RETURN NEW; END $$""")
    error = db.error("INSERT INTO live (id, notes, pace, cover) VALUES (1, 'x', 1, 'full')")
    assert error.sqlstate == "55000" and 'column "speed" is generated' in error.message_primary


def test_a_key_is_left_out_through_any_view_unless_a_join_repeats_it(db):
    db.run("""CREATE TABLE agents (agent serial, rating float8); CREATE TABLE sales (sale serial, id int, agent int);
              INSERT INTO agents (rating) SELECT sin(n) FROM generate_series(1, 9) n;
              INSERT INTO sales (id, agent) SELECT id, 1 + id % 9 FROM policies;
              CREATE VIEW "inner {view}" AS SELECT id AS "the (key)", age, crashed FROM policies WHERE cover = 'full';
              CREATE MATERIALIZED VIEW joined AS
              WITH c AS (SELECT * FROM "inner {view}")
              SELECT c.*, sale::bigint AS number, a.agent, rating, c."the (key)" % 5 AS derived
              FROM c JOIN sales s ON s.id = c."the (key)" JOIN agents a ON a.agent = s.agent;
              CREATE VIEW halves AS SELECT * FROM joined WHERE age > 0 UNION ALL SELECT * FROM joined WHERE age <= 0""")
    for source in "halves", "SELECT * FROM joined":
        assert fits.fit(db, source, "viewed", "crashed", **QUICK)["features"] == ["age", "agent", "rating", "derived"]
    assert '"the (key)" (the primary key)' in fits.notices(db, "left out")[-1]


def huber(errors):
    return np.where(abs(errors) < 20, errors**2 / 2, 20 * (abs(errors) - 10))


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (None, np.square),
        pytest.param("quantile(q=0.8)", lambda errors: np.maximum(0.8 * errors, -0.2 * errors), marks=soak_only),
        ("Huber(delta=20)", huber),
    ],
)
def test_a_regression_s_loss_is_in_the_target_s_units(db, loss, formula):
    result = fits.fit(db, "policies", "m", "cost", features=DATA, loss=loss, validation_table="policies", **QUICK)
    errors = np.array(db.column("SELECT cost - madlib_predict('m', p)::float8 FROM policies p"))
    found = fits.evaluate(db, "m", "policies")["loss"], result["validation_metrics"]["loss"]
    assert found == pytest.approx([formula(errors).mean()] * 2, rel=1e-3)


@soak_only
def test_a_skewed_target_s_loss_compares_with_any_other_default_model_s(db):
    db.run("CREATE VIEW claims AS SELECT age, speed, 100 * exp(1.5 * speed) AS claim FROM policies")
    fits.fit(db, "claims", "m", "claim", epochs=1, replace=True)
    found = fits.evaluate(db, "m", "claims")
    truth, mean = np.array(db.rows("SELECT claim, madlib_predict('m', c)::float8 FROM claims c")).T
    assert found["loss"] == pytest.approx(np.mean((truth - mean) ** 2), rel=1e-3)
    assert found["poisson_deviance"] == pytest.approx(
        2 * np.mean(truth * np.log(truth / mean) - truth + mean), rel=1e-3
    )

"""madlib_metrics, madlib_refit, madlib_compare and madlib_effects."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from pgkeras.engine.serving import comparing
from pgkeras.engine.serving.totals import Totals
from pgkeras.spec import metrics as formulas
from tests.support import fits
from tests.support.soak import soak_only

QUICK = {"epochs": 4, "shards": 1, **fits.LINEAR}


def drawn(rows):
    random = np.random.default_rng(5)
    for number in range(rows):
        size, age, luck = random.normal(size=3).tolist()
        area = ["coast", "city", "hills"][number % 3]
        rent = 1e9 + 50 * size - 20 * age + 40 * (area == "city") + 10 * luck
        yield number, area, size, None if number % 50 == 0 else age, rent, size - age > luck, int(abs(size + luck) % 3)


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    db.run("SET extra_float_digits = 3")
    columns = "id int PRIMARY KEY, area text, size float8, age float8, rent float8, taken boolean, grade int"
    fits.load(db, "flats", columns, drawn(600))
    fits.fit(db, "flats", "rents", "rent", exclude=["taken", "grade"], seed=7, **QUICK)
    fits.fit(db, "flats", "takers", "taken", features=["size", "age"], **QUICK)


@pytest.mark.parametrize(
    ("model", "pair"),
    [
        ("rents", "rent, madlib_predict('rents', f)"),
        ("rents", "rent::numeric, madlib_predict('rents', f)::float8"),
        ("rents", "rent::numeric::money, madlib_predict('rents', f)::numeric::money"),
        ("takers", "taken, madlib_predict_proba('takers', f)"),
        ("takers", "taken, (madlib_predict_proba('takers', f) ->> 'true')::float8"),
    ],
)
def test_the_aggregate_gives_the_metrics_of_an_evaluation(db, model, pair):
    db.run(f"CREATE TABLE found AS SELECT area, madlib_metrics({pair}) AS metrics FROM flats f GROUP BY area")
    found = dict(db.rows("SELECT * FROM found"))
    db.run("DROP TABLE found")
    expected = fits.evaluate(db, model, "SELECT * FROM flats WHERE area = 'city'")
    assert len(found) == 3 and found["city"] == pytest.approx({**expected, "rows": 200}, rel=1e-4)


def test_the_aggregate_takes_labels_of_any_type_and_skips_missing_values(db):
    truths, answers = zip(*db.rows("SELECT grade, mod(id, 4) FROM flats WHERE age IS NOT NULL"), strict=True)
    expected = {"rows": 588, "accuracy": metrics.accuracy_score(truths, answers)}
    expected["macro_f1"] = metrics.f1_score(truths, answers, average="macro")
    answer = "CASE WHEN age IS NOT NULL THEN mod(id, 4) END"
    assert db.value("SELECT madlib_metrics(taken, taken) FROM flats")["accuracy"] == 1
    for form in "{}", "({})::numeric(3, 1)", "'g' || {}", "date '2020-01-01' + {}":
        found = db.value(f"SELECT madlib_metrics({form.format('grade')}, {form.format(answer)}) FROM flats")
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert db.value("SELECT madlib_metrics(rent, 'NaN'::float8) FILTER (WHERE id < 9) FROM flats") == {"rows": 0}
    found = db.value(
        """SELECT madlib_metrics(y, '{"a": 0.8, "b": 0.2}'::jsonb) FROM unnest(ARRAY['A ', 'a', 'new']) y"""
    )
    assert (found["accuracy"], found["loss"], found["auc"]) == (pytest.approx(2 / 3), pytest.approx(-np.log(0.8)), None)


@pytest.mark.parametrize(
    ("pair", "state"),
    [
        ("taken, 1.5", "22000"),
        ("taken, '0.5'::jsonb", "42804"),
        ("rent, 'Infinity'::float8", "22000"),
        ("area, 0.7", "42804"),
        ("taken, 'Yes'::text", "42804"),
        ("""taken, '{"Yes": 0.7, "No": 0.3}'::jsonb""", "42804"),
    ],
)
def test_the_aggregate_refuses_what_is_no_prediction(db, pair, state):
    assert db.error(f"SELECT madlib_metrics({pair}) FROM flats").sqlstate == state


def test_the_aggregate_tells_the_label_nan_from_the_number(db):
    def found(rows):
        return db.value(f"SELECT madlib_metrics(truth, answer) FROM (VALUES {rows}) given (truth, answer)")

    labels = found("('NaN', 'NaN'), ('NaN', 'a'), ('a', 'NaN'), ('a', 'a'), ('a', 'a')")
    assert (labels["rows"], labels["accuracy"]) == (5, 0.6)
    assert found("""('NaN', '{"NaN": 0.9, "a": 0.1}'::jsonb), ('NaN', '{"a": 0.9, "b": 0.1}')""")["rows"] == 1
    db.run("CREATE DOMAIN amount AS numeric")
    for kind in "float4", "float8", "numeric", "amount":
        numbers = found(f"('NaN'::{kind}, 'NaN'::{kind}), ('NaN'::{kind}, 1::{kind}), (3::{kind}, 1.5::{kind})")
        assert (numbers["rows"], numbers["mae"]) == (1, 1.5)
    db.run("CREATE DOMAIN fee AS money")
    assert found("(3::money::fee, 1.5)")["mae"] == 1.5
    assert found("('NaN', '1.5'), ('3', 'NaN'), ('3', '1.5')")["rows"] == 1


@pytest.mark.parametrize(
    ("target", "prediction"),
    [
        ("(ARRAY['no', 'No', 'N ', 'yes', 'YES ', 'y'])[1 + 3 * taken::int + mod(id / 3, 3)]", "madlib_predict"),
        (
            "(ARRAY['no', 'false', 'No', 'yes', 'TRUE', 'y'])[1 + 3 * taken::int + mod(id / 3, 3)]",
            "madlib_predict_proba",
        ),
        ("(ARRAY['g', 'g', 'G'])[1 + mod(id / 3, 3)] || grade", "madlib_predict"),
        ("rent::text", "madlib_predict"),
    ],
)
def test_the_aggregate_reads_an_untidy_target_as_a_fit_does(db, target, prediction):
    db.run(
        f"""DROP TABLE IF EXISTS typed; CREATE TABLE typed AS
            SELECT area, age, rent::int / 100 AS price, CASE WHEN mod(id, 31) = 0 THEN 'NA' ELSE {target} END AS y
            FROM flats"""
    )
    db.run("SELECT madlib_fit('typed', 'typists', 'y', epochs := 3, replace := true)")
    expected = fits.evaluate(db, "typists", "SELECT * FROM typed")
    found = db.value(f"SELECT madlib_metrics(y, {prediction}('typists', t)) FROM typed t")
    assert found.pop("rows") == (600 if "grade" in target else 580)
    assert len(found) >= 5 and found == pytest.approx({name: expected[name] for name in found}, rel=1e-4)


@pytest.mark.parametrize(
    ("pairs", "rows", "hits"),
    [
        ("a:a A:A a:A", 3, 2),
        ("T:T F:F N:F", 3, 2),
        ("Y:yes NA:yes", 1, 1),
        ("Y:yes NA:yes unknown:yes", 2, 1),
        ("true:true false:false T:true yes:true 0:false", 5, 5),
        ("1e999:1e999 2e999:1e999 A12:A12", 3, 2),
        ("None:None None:1 1:1", 3, 2),
        ("NA:1 1:1 2:1", 2, 1),
        ("None:mild mild:mild", 2, 1),
    ],
)
def test_the_aggregate_merges_and_skips_only_what_is_no_class(db, pairs, rows, hits):
    found = db.value(
        f"""SELECT madlib_metrics(split_part(pair, ':', 1), split_part(pair, ':', 2))
            FROM unnest(string_to_array('{pairs}', ' ')) pair, generate_series(1, 1000)"""
    )
    assert (found["rows"], found["accuracy"]) == (1000 * rows, pytest.approx(hits / rows))


@pytest.mark.parametrize(("value", "expected"), [("'left'::text", "left"), ("true", True), ("1.5", "1.5")])
def test_the_aggregate_takes_a_value_that_was_planned_as_a_constant(db, value, expected):
    """PL/pgSQL plans a step with its row's values after a cancel."""
    assert db.value(f"SELECT madlib._pgkeras_metrics_value({value})") == expected


def test_the_aggregate_is_right_after_many_folds_whatever_the_settings(db):
    db.run(
        """CREATE TABLE drawn AS
           SELECT sin(i % 2000) > cos(3 * i) AS y, 0.5 + sin(i % 2000) / 2.1 AS p FROM generate_series(1, 9000) i"""
    )
    truths, chances = zip(*db.rows("SELECT y, p FROM drawn"), strict=True)
    db.run(
        f"""BEGIN; CREATE OPERATOR || (LEFTARG = text, RIGHTARG = text, PROCEDURE = text_larger);
            SET LOCAL search_path = {db.schema}, pg_catalog, madlib; SET LOCAL extra_float_digits = -12"""
    )
    found = db.value("SELECT madlib_metrics(y, p) FROM drawn")
    db.run("ROLLBACK")
    assert found["rows"] == 9000
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truths, chances), abs=1e-6)
    assert found["loss"] == pytest.approx(metrics.log_loss(truths, chances), rel=1e-9)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truths, np.array(chances) > 0.5))


def test_totals_stay_small_and_merge_in_any_order():
    random = np.random.default_rng(0)
    chances = random.beta(1, 6, 20_000)
    truths = random.random(len(chances)) < chances
    parts = [Totals(), Totals(), Totals()]
    for number, (truth, chance) in enumerate(zip(truths.tolist(), chances.tolist(), strict=True)):
        parts[min(number % 50, 2)].add([(truth, repr(chance))])
    results = []
    for order in parts, parts[::-1]:
        whole = Totals()
        for part in order:
            part.shrink()
            whole.merge(Totals.from_text(part.to_text()))
            whole.shrink()
        assert len(whole.to_text()) < 20_000
        results.append(whole.result()["auc"])
    assert results[0] == results[1] == pytest.approx(metrics.roc_auc_score(truths, chances), abs=1e-4)


def test_a_refit_repeats_the_arguments_and_the_columns(db):
    db.run("CREATE VIEW wider AS SELECT *, rent + sin(id) AS hint FROM flats")
    assert db.value("SELECT madlib_refit('rents', 'wider', 'again')")["features"] == ["area", "size", "age"]
    assert fits.weights(db, "again") == fits.weights(db, "rents")
    assert db.error("SELECT madlib_refit('rents', 'wider', 'again')").sqlstate == "42P07"
    assert db.value("SELECT madlib_refit('again', 'SELECT * FROM wider WHERE id < 300')")["rows"] == 300
    assert fits.weights(db, "again") != fits.weights(db, "rents")


@soak_only
def test_a_forecaster_is_refitted(db):
    db.run("CREATE TABLE days AS SELECT date '2024-01-01' + i AS day, 1 + i % 7 AS units FROM generate_series(1, 30) i")
    db.run("SELECT madlib_fit_series('days', 'ahead', 'units', horizon := 3)")
    db.run("INSERT INTO days SELECT day + 30, units FROM days; SELECT madlib_refit('ahead', 'days')")
    assert db.value("SELECT rows FROM ahead_summary") == 60
    assert db.value("SELECT count(*) FROM madlib_forecast('ahead', 'days')") == 3


def test_a_refit_never_runs_a_stored_query(db):
    held_out = "SELECT * FROM flats WHERE id >= {}"
    fits.fit(db, "flats", "checked", "taken", features=["size", "age"], validation_table=held_out.format(500), **QUICK)
    assert "never runs a stored query" in db.error("SELECT madlib_refit('checked', 'flats')").message_primary
    call = "SELECT madlib_refit('checked', 'flats', validation_table := %s)"
    assert db.value(call, [held_out.format(550)])["validation_rows"] == 50


def test_a_comparison_has_each_model_s_metrics_and_a_paired_interval(db):
    fits.fit(db, "flats", "blind", "rent", features=["size", "area"], **QUICK)
    query = "SELECT * FROM madlib_compare(%s, %s, 'flats')"
    found = {row["metric"]: row for row in db.dicts(query, ["blind", "rents"])}
    assert list(found) == ["loss", "mae", "rmse", "r2"] and {row["better"] for row in found.values()} == {"b"}
    for side, model in ("value_a", "blind"), ("value_b", "rents"):
        scores = fits.evaluate(db, model, "flats")
        assert [row[side] for row in found.values()] == pytest.approx([scores[name] for name in found])
    error = "abs(rent - madlib_predict(%s, f)::float8)"
    gains = db.column(f"SELECT {error} - {error} FROM flats f", ["rents", "blind"])
    assert found["mae"]["upper"] - found["mae"]["lower"] == pytest.approx(2 * 1.96 * stats.sem(gains), rel=0.35)
    assert [-row["upper"] for row in db.dicts(query, ["rents", "blind"])] == pytest.approx(
        [row["lower"] for row in found.values()]
    )
    assert {(row["lower"], row["upper"], row["better"]) for row in db.dicts(query, ["takers"] * 2)} == {(0, 0, None)}
    assert "cannot be compared" in db.error(query, ["rents", "takers"]).message_primary


def simulated(random, rows):
    """Return a function that gives four metrics' differences between two models, on some of a new sample's rows."""
    signal, luck, *errors = random.normal(size=(4, rows))
    truth = signal + luck
    models = [signal + size * error for size, error in zip((0.6, 0.4), errors, strict=True)]
    orders = [np.argsort(model) for model in models]

    def differences(kept):
        values = []
        for model, order in zip(models, orders, strict=True):
            misses, is_positive = (truth - model)[kept], truth[order][kept[order]] > 0
            sums = [[each] for each in (abs(misses).sum(), misses @ misses, truth[kept].var() * len(misses), 1)]
            errors = formulas.regression_errors(len(misses), *sums)
            auc = np.cumsum(~is_positive) @ is_positive / (is_positive.sum() * (~is_positive).sum())
            values.append([errors["rmse"], errors["r2"], np.mean((model > 0)[kept] == (truth > 0)[kept]), auc])
        return np.subtract(*values)

    return differences


def test_the_intervals_cover_as_often_as_they_say():
    random, rows = np.random.default_rng(0), 250
    truth = simulated(random, 500_000)(np.ones(500_000, bool))
    covered = []
    for _ in range(400):
        differences, blocks = simulated(random, rows), random.integers(comparing.BLOCKS, size=rows)
        partial = np.array([differences(blocks != block) for block in np.unique(blocks)]).T.tolist()
        misses = abs(differences(blocks >= 0) - truth)
        covered.append([misses <= [comparing.margin(each, coverage) for each in partial] for coverage in (0.8, 0.95)])
    assert np.mean(covered, axis=0)[0] == pytest.approx([0.8] * 4, abs=0.05)
    assert np.mean(covered, axis=0)[1] == pytest.approx([0.95] * 4, abs=0.03)
    assert comparing.student_quantile(0.975, 7) == pytest.approx(stats.t.ppf(0.975, 7), rel=1e-3)


def test_an_effect_is_the_mean_prediction_with_the_column_set_to_each_value(db):
    db.run("BEGIN READ ONLY")
    mean = "SELECT avg(madlib_predict('rents', r)::float8) - 1e9 FROM (SELECT {}, size FROM flats) r"
    areas = db.dicts("SELECT * FROM madlib_effects('rents', 'flats', 'area')")
    assert [(row["value"], round(3 * row["share"])) for row in areas] == [("city", 1), ("coast", 1), ("hills", 1)]
    assert areas[0]["prediction"] - 1e9 == pytest.approx(db.value(mean.format("'city'::text AS area, age")), abs=1e-3)
    *ages, unknown = db.dicts("SELECT * FROM madlib_effects('rents', 'flats', 'age', points := 5)")
    assert [float(row["value"]) for row in ages] == pytest.approx(stats.norm.ppf([0.1, 0.3, 0.5, 0.7, 0.9]), abs=0.2)
    assert (unknown["value"], unknown["share"]) == (None, 0.02)
    expected = db.value(mean.format(f"area, {ages[1]['value']} AS age"))
    assert ages[1]["prediction"] - 1e9 == pytest.approx(expected, abs=1e-3)
    chances = db.column("SELECT prediction FROM madlib_effects('takers', 'flats', 'size', 'true')")
    assert len(chances) == 20 and chances == sorted(chances) and chances[0] < 0.3 < 0.7 < chances[-1]
    assert "not a feature" in db.error("SELECT madlib_effects('takers', 'flats', 'area')").message_primary


@pytest.mark.greenplum_only
def test_predictions_join_their_source_without_moving_rows(db):
    db.run("SELECT madlib_predict_table('rents', 'flats', 'predicted', 'id')")
    plan = "\n".join(db.column("EXPLAIN SELECT * FROM flats JOIN predicted USING (id)"))
    assert "Redistribute" not in plan and "Broadcast" not in plan
    assert db.value("SELECT madlib_metrics(rent, prediction) FROM flats JOIN predicted USING (id)")["rows"] == 600

"""The SQL in the README and in the guide runs, and gives what their text says."""

import re
import secrets

import pytest

from tests.support import datasets, fits
from tests.support.command import CHECKOUT


def statements(page):
    blocks = re.findall(r"^```sql\n(.*?)^```$", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [each.strip() for block in blocks for each in block.split(";\n") if each.strip()]


def run_page(db, page):
    """The rows of each query, by its text."""
    return {each: (db.rows if each.startswith("SELECT") else db.run)(each) for each in statements(page)}


def only(results, words):
    (statement,) = (each for each in results if words in each)
    return results[statement]


def test_the_readme(db):
    datasets.load_split(db, "penguins", seed=1)
    db.run("CREATE TABLE penguins AS SELECT * FROM train")
    db.run("CREATE TABLE penguins_holdout AS SELECT row_number() OVER () AS id, * FROM test")
    results = run_page(db, "README.md")
    accuracy = dict(only(results, "madlib_evaluate"))["accuracy"]
    right = set(only(results, "madlib_predict")) & set(db.rows("SELECT id, species FROM penguins_holdout"))
    assert accuracy >= 0.95 and len(right) == round(accuracy * db.value("SELECT count(*) FROM penguins_holdout"))


@pytest.fixture(scope="module")
def guide(db):
    return run_page(db, "docs/guide.md")


def test_the_guide(db, guide):
    assert only(guide, "'churned')")[0][0]["features"] == ["plan", "months", "calls", "bill"]
    assert dict(only(guide, "madlib_evaluate"))["accuracy"] > 0.88
    assert only(guide, '"bill": null')[0][0]["true"] > 0.9
    assert only(guide, "madlib_predict_table") == [(2000,)]
    assert only(guide, "warm_start")[0][0]["best_epoch"] == 10
    assert float(only(guide, '"area": 75')[0][0]) == pytest.approx(400 + 12 * 75 + 150, rel=0.08)
    assert "::float8" in fits.refusal(db, "flats_csv", "rent").message_hint


def test_the_guides_query_needs_only_the_granted_columns(db, guide):
    (query,) = (each for each in guide if ") granted" in each)
    role, expected = f"analyst_{secrets.token_hex(4)}", db.rows(query)
    db.run(f"""BEGIN; CREATE ROLE {role}; GRANT USAGE ON SCHEMA {db.schema}, madlib TO {role};
               GRANT SELECT ON churn TO {role}; GRANT SELECT (id, plan, months, calls, bill) ON customers TO {role};
               SET LOCAL ROLE {role}""")
    assert db.rows(query) == expected
    assert db.error("SELECT madlib_predict('churn', c) FROM customers c").sqlstate == "42501"


def test_the_reference_lists_every_argument_of_madlib_fit(db):
    section = (CHECKOUT / "docs/reference.md").read_text().split("## madlib_fit")[1].split("Key of the result")[0]
    declared = db.value("SELECT proargnames FROM pg_proc WHERE proname = 'madlib_fit'")
    assert sorted(re.findall(r"^\| `(\w+) ", section, re.MULTILINE)) == sorted(declared[3:])

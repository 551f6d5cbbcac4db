"""The SQL in the README, the guide and the MADlib example runs and gives what their text says, and links hold."""

import re

import pytest

from pgkeras.columns.backend.choosing import choices
from pgkeras.db.models import FORMAT_VERSION
from tests.support import datasets
from tests.support.command import CHECKOUT
from tests.support.pages import only, run_page
from tests.support.roles import acting_as, ordinary_role
from tests.support.soak import soak_only

MADLIB_PAGE = CHECKOUT / "docs/reference/madlib.md"
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]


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
    assert only(guide, '"shop": 12') == [(["abroad", "insured"],)]
    assert any(row[0] == "shop" and "'47'" in row[2] for row in only(guide, "madlib_describe"))


def test_the_guides_query_needs_only_the_granted_columns(db, guide):
    (query,) = (each for each in guide if ") granted" in each)
    expected = db.rows(query)
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON churn TO {role}; GRANT SELECT (id, plan, months, calls, bill) ON customers TO {role}")
        with acting_as(db, role):
            assert db.rows(query) == expected
            assert db.error("SELECT madlib_predict('churn', c) FROM customers c").sqlstate == "42501"


def test_the_serving_page(db):
    db.run("BEGIN")
    results = run_page(db, "docs/serving.md")
    assert only(results, "id = 42") == [("false",)]
    assert only(results, '"calls": 9')[0][0]["true"] > 0.9
    churned = dict(db.rows("SELECT region, count(*) FROM shop.customers WHERE churned GROUP BY 1"))
    assert dict(only(results, "FROM shop.scores")) == pytest.approx(churned, rel=0.05)
    ((leavers, risk),) = only(results, "avg(risk)")
    assert leavers == pytest.approx(sum(churned.values()), rel=0.05) and risk > 0.9


@soak_only
def test_the_page_on_related_tables(db):
    db.run("BEGIN; CREATE SCHEMA related_page; SET LOCAL search_path = related_page, madlib")
    results = run_page(db, "docs/related.md")
    assert only(results, "madlib_fit")[0][0]["validation_metrics"]["accuracy"] > 0.78
    assert only(results, "madlib_importance")[0][0].startswith(("orders: ", "tickets: "))
    likeliest = [int(customer) for customer, chance in only(results, "madlib_score") if chance > 0.75]
    staying = "SELECT count(*) FROM habits WHERE id = ANY(%s) AND first_day + stay > current_date"
    assert len(likeliest) == 10 and db.value(staying, [likeliest]) >= 8


def test_the_replacing_page(db):
    db.run("BEGIN")
    for _ in range(2):
        assert only(run_page(db, "docs/replacing.md"), "madlib_predict_table") == [(200,)]
        db.run("DROP TABLE visits")


def test_the_madlib_example(db):
    results = run_page(db, "docs/madlib.md", "An example")
    ((_, accuracy),) = only(results, "FROM spots_scores")
    assert accuracy > 0.9
    predicted = [(row[0], row[2]) for row in only(results, "FROM spots_predicted")]
    assert predicted == only(results, "madlib.madlib_predict(") == [(1, "b"), (2, "c"), (3, "a")]
    assert sorted(row[1] for row in only(results, "FROM spots_models_info")) == ["batch_size=15", "batch_size=5"]


def test_the_madlib_page_lists_the_arguments_of_each_function(db):
    listed = re.findall(r"^\| `(\w+)` \| `([\w, ]+?)(?: \[, ([\w, ]+)\])?` \|", MADLIB_PAGE.read_text(), re.MULTILINE)
    assert len(listed) == 19
    for name, required, optional in listed:
        declared = db.column("SELECT array_to_string(proargnames, ', ') FROM pg_proc WHERE proname = %s", [name])
        assert ", ".join(filter(None, [required, optional])) in declared


def test_the_reference_lists_every_argument_of_madlib_fit(db):
    section = (CHECKOUT / "docs/reference/fit.md").read_text().split("## Arguments")[1].split("Key of the result")[0]
    declared = db.value("SELECT proargnames FROM pg_proc WHERE proname = 'madlib_fit'")
    assert sorted(re.findall(r"^\| `(\w+) ", section, re.MULTILINE)) == sorted(declared[3:])


def test_the_reference_lists_every_word_of_encoding():
    section = (CHECKOUT / "docs/reference/columns.md").read_text().split("\n## Encoding\n")[1].split("\n#")[0]
    assert set(re.findall(r"^\| `(\w+)` ", section, re.MULTILINE)) == set(choices())


def test_every_format_version_is_described():
    section = (CHECKOUT / "docs/architecture.md").read_text().split("\n### Versions\n")[1].split("\n#")[0]
    assert re.findall(r"^\| (\d+) \|", section, re.MULTILINE) == [str(n + 1) for n in range(FORMAT_VERSION)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / path if path else page
            if not linked.exists() or (anchor and anchor not in anchors(linked)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert PAGES and broken == []

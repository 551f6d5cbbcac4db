"""`pgkeras report`: a page that stands alone, in which names and labels stay text."""

from collections import Counter
from html.parser import HTMLParser

import pytest

from pgkeras.cli.extension import Extension
from pgkeras.cli.report.charts import calibration_points, confusion_matrix
from pgkeras.cli.report.data import gather
from pgkeras.cli.report.page import render
from tests.support.command import pgkeras

LABELS = ["<script>x</script>", "$a^$ & 日本", "</svg><img src=x>"]
FEATURE = '<b onclick="x">%s{}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture(scope="module", autouse=True)
def _table(db):
    db.run(
        f"""CREATE TABLE "<i>rows" AS SELECT i %% 3 + sin(i) AS {db.quote(FEATURE).replace("%", "%%")},
                   (%s::text[])[i %% 3 + 1] AS label, cos(i) AS "<u>size" FROM generate_series(1, 150) i""",
        [LABELS],
    )


def inert_page(html):
    page = Page(html)
    assert not page.tags.keys() & {"script", "img", "link", "b", "i", "u"}
    assert all(value[0] == "#" for name, value in page.attributes if name.endswith(("href", "src")))
    return page


def report(db, model, source=None):
    """Over the shared connection, whose worker has Keras loaded already."""
    return inert_page(render(gather(Extension(db.connection), model, source)))


def test_a_classifier(db):
    db.run("""SELECT madlib_fit('"<i>rows"', '"<i>model"', 'label', architecture := '[]', epochs := 3,
                                validation_split := 0.2, optimizer := 'Adam(learning_rate=0.1)',
                                search := '{"learning_rate": [0.2]}')""")
    page = report(db, '"<i>model"', '"<i>rows"')
    assert page.tags["svg"] == 10
    assert {"Confusion matrix", "Importance", "training", "validation", "best epoch, 3"} <= set(page.texts)
    assert {"Trials", "ROC curve", "Precision and recall", "Calibration", "stable", "baseline 0.333"} <= set(page.texts)
    assert [page.texts.count(label) for label in LABELS] == [7, 7, 7]  # On both axes, and in five legends.
    assert {f"Effect of {FEATURE}", "Effect of <u>size"} <= set(page.texts)
    assert page.texts.count(FEATURE) == 3
    cells = db.rows("""SELECT * FROM madlib_confusion('"<i>model"', '"<i>rows"')""")
    assert {str(count) for _, _, count in cells} <= set(page.texts)
    accuracy = sum(count for actual, predicted, count in cells if actual == predicted) / 150
    assert float(page.texts[page.texts.index("accuracy") + 1]) == pytest.approx(accuracy, abs=1e-3)


def test_a_regression_with_and_without_a_table(db, tmp_path):
    db.run("""SELECT madlib_fit('"<i>rows"', 'sizes', '<u>size', architecture := '[]', epochs := 1)""")
    pgkeras("report", f"{db.schema}.sizes", "--on", f'SELECT * FROM {db.schema}."<i>rows";', "-d", db.dsn, cwd=tmp_path)
    page = inert_page((tmp_path / "report.html").read_text())
    assert {"Residuals", "150 rows.", "r2"} <= set(page.texts)
    assert page.tags["use"] >= 150
    db.run(f'CREATE VIEW unlabelled AS SELECT {db.quote(FEATURE)}, label FROM "<i>rows"')
    assert {"Drift", "Residuals"} & set(report(db, "sizes", "unlabelled").texts) == {"Drift"}
    page = report(db, "sizes")
    assert {"On the training rows", "Learning curve: loss"} <= set(page.texts)
    assert not {"Residuals", "Importance"} & set(page.texts)


def test_a_quantile_model_leads_with_its_coverage(db):
    db.run("""SELECT madlib_fit('"<i>rows"', 'upper', '<u>size', architecture := '[]', epochs := 20,
                                loss := 'quantile(q=0.9)', optimizer := 'Adam(learning_rate=0.1)')""")
    covered = db.value("""SELECT avg(("<u>size" <= madlib_predict('upper', r)::float8)::int) FROM "<i>rows" r""")
    texts = [text for text in report(db, "upper", '"<i>rows"').texts if text]
    first = texts.index('On "<i>rows"') + 1
    assert texts[first : first + 3] == ["coverage", f"{covered:.3f}", "asked for 0.9"]
    assert "r2" not in texts and "Effect of label" in texts


def test_labels_beyond_the_commonest_share_a_place():
    cells = [{"actual": f"label {n}", "predicted": "label 19", "rows": 100 + n} for n in range(20)]
    texts = Page(confusion_matrix(cells)).texts
    assert {"label 8", "label 19", "(8 more)", str(sum(range(100, 108)))} <= set(texts)
    assert "label 7" not in texts


def test_the_calibration_curve_undoes_the_running_counts():
    steps = [(0.98, 3, 0), (0.92, 3, 1), (0.15, 4, 5)]
    curve = [{"threshold": at, "true_positives": hits, "false_positives": misses} for at, hits, misses in steps]
    assert calibration_points(curve) == [pytest.approx(each) for each in [(0.15, 0.2, 5), (0.965, 0.75, 4)]]


def test_a_failure_writes_nothing(db, tmp_path):
    assert "model 'absent' does not exist" in pgkeras("report", "absent", "-d", db.dsn, cwd=tmp_path, status=1).stderr
    assert list(tmp_path.iterdir()) == []

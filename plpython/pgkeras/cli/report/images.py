"""The images that a model got most wrong, as a gallery."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from html import escape

from PIL import Image, ImageOps
from psycopg2.sql import SQL, Identifier, Literal

from pgkeras.cli.extension import Extension, Row
from pgkeras.db.names import Table
from pgkeras.spec.images import SIGNATURES

SAMPLE_ROWS = 2000
_SHOWN = 12
_SIDE = 160


def most_wrong(extension: Extension, model: str, source: Table, image: str, target: Row) -> list[Row]:
    """Return the `file`, the `actual` and the `predicted` of the worst rows, in a sample that their hashes choose."""
    row, actual = SQL("pgkeras_row"), SQL("{}::text").format(Identifier(target["name"]))
    predicted = extension.call("madlib_predict", model, row)
    if target["type"] == "classes":
        error = SQL("1 - ({} ->> {})::float8").format(extension.call("madlib_predict_proba", model, row), actual)
    else:
        error = SQL("abs({}::float8 - {}::float8)").format(predicted, Identifier(target["name"]))
    statement = SQL("""SELECT * FROM (
        SELECT {image} AS file, {actual} AS actual, {predicted} AS predicted, {error} AS error FROM (
            SELECT * FROM {source} WHERE {actual} IS NOT NULL AND {image} IS NOT NULL ORDER BY md5({image}) LIMIT {rows}
        ) pgkeras_row OFFSET 0
    ) answers WHERE predicted <> actual AND error > 0 ORDER BY error DESC, md5(file) LIMIT {shown}""")
    return extension.rows(
        statement.format(
            image=Identifier(image),
            actual=actual,
            predicted=predicted,
            error=error,
            source=Identifier(source.schema, source.name),
            rows=Literal(SAMPLE_ROWS),
            shown=Literal(_SHOWN),
        )
    )


def gallery(rows: Sequence[Row]) -> str:
    figures = (
        f'<figure><img alt="" src="data:image/png;base64,{_thumbnail(row["file"])}"><figcaption>'
        f"{escape(row['actual'])}<small>predicted {escape(row['predicted'])}</small></figcaption></figure>"
        for row in rows
    )
    return f'<div class="gallery">{"".join(figures)}</div>'


def _thumbnail(file: memoryview) -> str:
    """Return a small copy of an image, without its metadata. The worker has already checked the file."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file), formats=[*SIGNATURES]))
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value / 257)
    small = image.convert("RGBA")
    small.thumbnail((_SIDE, _SIDE))
    small.info.clear()
    small.save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()

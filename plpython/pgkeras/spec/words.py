"""What counts as a word, in scripts with and without spaces."""

from __future__ import annotations

UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""These ranges of a character class are Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, which use no spaces."""
EMOJI = "\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
"""Each character in these ranges counts as a word."""
MARKUP = r"<(?:!doctype|html|head|body|style|div|table|span|p|br)[\s/>]"
"""A text that has this pattern, in any case, is HTML."""
DOCUMENT_CHARACTERS = 4000
"""A longer text is read by its words alone. It has most runs of characters, so they tell little and cost much time."""

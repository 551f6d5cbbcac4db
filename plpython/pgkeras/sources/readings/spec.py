"""The readings that a model stores. Each is a description, from which backend/expressions.py makes SQL."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Optional

DecimalMark = Literal["decimal_point", "decimal_comma"]
DateLayout = Literal["year_first", "day_first", "month_first", "year_and_month", "eight_digits"]
EpochUnit = Literal["seconds", "milliseconds", "microseconds"]

ASCII_SIGNS = {
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{THIN SPACE}": " ",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{MINUS SIGN}": "-",
}
DATE_SIGNS = {"年": "-", "月": "-", "日": " ", "년": "-", "월": "-", "일": " "}
FIRST_YEARS = range(1901, 1971)
"""The hundred years that two digits stand for begin with one of these."""
PER_SECOND: dict[EpochUnit, int] = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6}
PAIR_SEPARATOR = "\x1f"

_ISO_MOMENT = re.compile(r" *\d{4}-\d\d-\d\d(?:[T ][\d:.]+)? ?(?P<offset>Z|UTC|[-+][\d:]+)? *")
_MOST_UNITS = 32


@dataclass
class Format(ABC):
    """A way to write a value."""

    KIND: ClassVar[str]

    @property
    @abstractmethod
    def details(self) -> str | None:
        """Return the phrase that madlib_describe shows."""

    @property
    def base(self) -> str:
        """Return the SQL type of a value once it is read."""
        return "float8"

    @property
    def is_parsed(self) -> bool:
        """Return whether a text is read as a number or a time, and so may be unreadable."""
        return self.base in ("float8", "timestamp", "timestamptz") and self.details is not None

    def is_read(self, value: object) -> bool:
        """Return whether a worker can take this JSON value as it is."""
        return value is None or type(value) in (int, float)

    def is_sound(self) -> bool:
        return True


@dataclass
class Numeral(Format):
    """A number in a text, perhaps with thousands marks, a currency, a unit, or brackets for a minus sign."""

    KIND: ClassVar[str] = "numeral"
    decimal: DecimalMark = "decimal_point"
    currency: list[str] = field(default_factory=list)
    units: dict[str, float] = field(default_factory=dict)
    """This maps each unit to the factor that its numbers are multiplied by."""
    signs: list[str] = field(default_factory=list)
    """These are the keys of ASCII_SIGNS that occur. The database's encoding may lack the others."""

    @property
    def details(self) -> str:
        unit = [each for each, factor in self.units.items() if factor == 1]
        measure = " ".join([*self.currency[:1], *unit[:1]])
        return f"a number with a {self.decimal.replace('_', ' ')}" + (f", in {measure}" if measure else "")

    def is_sound(self) -> bool:
        texts = [*self.currency, *self.units, *self.signs]
        return all(texts) and len(texts) <= _MOST_UNITS and set(self.signs) <= ASCII_SIGNS.keys()


@dataclass
class Moment(Format):
    """A date or a timestamp. One of the other sort, with or without a time zone, is cast in the connection's zone."""

    KIND: ClassVar[str] = "moment"
    has_zone: bool = False
    layout: Optional[DateLayout] = None
    """This says how a text writes the date. It is None for a column that had a type for dates."""
    has_short_years: bool = False
    first_year: int = FIRST_YEARS[-1]
    """A year of two digits is this one, or one of the next 99."""
    has_dotted_time: bool = False
    """This says whether a time may be written like 10.15.00."""
    signs: list[str] = field(default_factory=list)
    """These are the keys of DATE_SIGNS that occur."""

    @property
    def details(self) -> str | None:
        years = f", with years from {self.first_year}" if self.has_short_years else ""
        return self.layout and f"a date, {self.layout.replace('_', ' ')}{years}"

    def is_sound(self) -> bool:
        has_known_signs = len(self.signs) <= len(DATE_SIGNS) and set(self.signs) <= DATE_SIGNS.keys()
        return has_known_signs and self.first_year in FIRST_YEARS

    @property
    def base(self) -> str:
        return "timestamptz" if self.has_zone else "timestamp"

    def is_read(self, value: object) -> bool:
        if self.layout:
            return value is None
        match = _ISO_MOMENT.fullmatch(value) if isinstance(value, str) else None
        return match is None or bool(match["offset"]) == self.has_zone


@dataclass
class Epoch(Format):
    """A time since 1970. Zero and negative numbers are missing values."""

    KIND: ClassVar[str] = "epoch"
    unit: EpochUnit = "seconds"

    @property
    def details(self) -> str:
        return f"{self.unit} since 1970"

    @property
    def base(self) -> str:
        return "timestamptz"

    def is_read(self, value: object) -> bool:
        return value is None


@dataclass
class Money(Format):
    KIND: ClassVar[str] = "money"

    @property
    def details(self) -> str:
        return "an amount of money"


@dataclass
class Duration(Format):
    """An interval, a time of day, or a text such as 9:30, in seconds."""

    KIND: ClassVar[str] = "duration"
    type: Literal["interval", "time", "text"] = "interval"
    has_minutes_first: bool = False
    """This says whether a text with one colon has minutes and seconds, and not hours and minutes."""

    @property
    def details(self) -> str:
        return "seconds since midnight" if self.type == "time" else "seconds"


@dataclass
class Coordinate(Format):
    KIND: ClassVar[str] = "coordinate"
    axis: Literal["x", "y"] = "x"

    @property
    def details(self) -> str:
        return f"a point's {self.axis}"

    def is_read(self, value: object) -> bool:
        return False


@dataclass
class Verbatim(Format):
    """A text that is taken as it is."""

    KIND: ClassVar[str] = "verbatim"

    @property
    def details(self) -> str:
        return "text"

    @property
    def base(self) -> str:
        return "text"

    def is_read(self, value: object) -> bool:
        return False


@dataclass
class Word(Verbatim):
    """The word that a column of numbers or dates has in the place of one. Any other value is missing."""

    KIND: ClassVar[str] = "word"

    @property
    def details(self) -> str:
        return "a word in the place of a value"


@dataclass
class Truth(Verbatim):
    """A yes or a no in any usual spelling, which becomes one of two labels. Another text stays as it is."""

    KIND: ClassVar[str] = "truth"
    yes: str = "true"
    no: str = "false"

    @property
    def details(self) -> str:
        return "yes or no"


@dataclass
class Strings(Format):
    """A JSON array of strings, or one string by itself."""

    KIND: ClassVar[str] = "strings"

    @property
    def details(self) -> str:
        return "a list of texts"

    @property
    def base(self) -> str:
        return "text[]"

    def is_read(self, value: object) -> bool:
        return False


@dataclass
class Reading:
    """Where the values of a feature or a target come from, and how they are written there."""

    name: str
    """This is the name of the feature or the target."""
    column: str
    format: Format
    path: list[str] = field(default_factory=list)
    """These keys lead to the value, if the column holds JSON."""
    is_lenient: bool = False
    """This says whether a text that does not have the format is a missing value, and not an error."""
    paired_with: Optional[str] = None
    """If this names a second column, the value is the texts of both, with PAIR_SEPARATOR between them."""
    words: dict[str, Optional[float]] = field(default_factory=dict)
    """This maps each known word, in ASCII's lower case, to the number that it stands for, or to None."""

    def lenient(self) -> Reading:
        """Return the reading for a caller that counts the unreadable values, or has just one row."""
        return replace(self, is_lenient=self.is_lenient or self.format.is_parsed)

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.paired_with is None else [self.column, self.paired_with]

    @property
    def details(self) -> str | None:
        origin = "" if self.name == self.column else " from " + " and ".join(f'"{each}"' for each in self.columns)
        return self.format.details and f"read{origin} as {self.format.details}"

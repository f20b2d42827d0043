"""Numbers, times and missing values as people and spreadsheets write them, respelt as producers do."""

from itertools import product
from typing import Literal, TypeVar

import polars as pl

from streams.errors import InputError
from streams.events.text import timestamp

Text = TypeVar("Text", pl.Series, pl.Expr)
DateOrder = Literal["dmy", "mdy"]

MISSING = ("na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n", "-", "–", "—", ".")  # noqa: RUF001

_MISSING_IN_ANY_CASE = {
    "".join(letters) for word in MISSING for letters in product(*zip(word, word.upper(), strict=True))
}
_SERIAL_1970, _SERIAL_DAYS = 25569, (37257, 73050)  # a spreadsheet's day numbers; these are 2002 to 2099
_NAMED_MONTH = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y", "%B-%d-%y")
_CLOCK = r"(?i)^(?P<date>.+?)(?:[\sT,]+(?:at )?(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?\s*(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$"  # noqa: E501


def is_missing(text: Text) -> Text:
    return text.is_in(_MISSING_IN_ANY_CASE)


def numbers(text: pl.Series, separator: str) -> pl.Series:
    """Decimal commas become points. 1,234 is read only in a semicolon file, or if its column shows its meaning."""
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
    if not text.str.contains(",", literal=True).any():
        return text
    if separator == ";" or text.str.contains(r"^-?(\d+,(\d\d?|\d{4,})|0,\d+)$").any():
        return text.str.replace(",", ".", literal=True)
    return text


def times(text: pl.Series, order: DateOrder | None, where: str) -> pl.Series:
    """Local spellings become RFC 3339. What cannot be read is left as it is, to be refused with its row."""
    odd = text.filter(timestamp(text).is_null() & (text != "")).unique(maintain_order=True)
    if odd.is_empty():
        return text
    if (days := odd.cast(pl.Float64, strict=False)).is_between(*_SERIAL_DAYS).fill_null(False).all():
        milliseconds = ((days - _SERIAL_1970) * 86_400_000).round().cast(pl.Int64)
        return text.replace(odd, milliseconds.cast(pl.String))
    parts = odd.str.extract_groups(_CLOCK).struct.unnest()
    hour, half, zone = pl.col("h").cast(pl.Int32), pl.col("half").str.to_lowercase(), pl.col("zone")
    spelt = parts.select(
        pl.format(
            "{}T{}:{}:{}{}",
            pl.lit(_dates(parts["date"], order, where)).cast(pl.String),
            pl.when(half.is_null())
            .then(hour)
            .otherwise(hour % 12 + 12 * (half == "pm"))
            .fill_null(0)
            .cast(pl.String)
            .str.zfill(2),
            pl.col("m").fill_null("00"),
            pl.col("s").fill_null("00").str.replace(",", "."),
            pl.when(zone.str.contains(r"\d"))
            .then(zone.str.replace(":", "").str.pad_end(5, "0"))
            .otherwise(pl.lit("Z")),
        )
    ).to_series()
    return text.replace(odd, spelt.fill_null(odd))


def _dates(text: pl.Series, order: DateOrder | None, where: str) -> pl.Series:
    bare = text.str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", "").str.replace(
        r"(\d)(st|nd|rd|th)\b", "$1"
    )
    bare = bare.str.replace_all(r"[\s,./-]+", "-")

    def read(*forms: str) -> pl.Series:
        dates = (pl.lit(bare).str.to_date(form, strict=False) for form in forms)
        return pl.select(pl.coalesce(pl.when(date.dt.year() >= 1900).then(date) for date in dates)).to_series()

    dmy, mdy = read("%d-%m-%Y", "%d-%m-%y"), read("%m-%d-%Y", "%m-%d-%y")
    if order is None:
        day_first = (dmy.is_not_null() & (mdy.is_null() | text.str.contains(r"^\d+\.\d+\."))).any()
        month_first = (mdy.is_not_null() & dmy.is_null()).any()
        if day_first == month_first and (unclear := text.filter(dmy.ne_missing(mdy))).len():
            raise InputError(
                f"{where}: is the day or the month first in {unclear[0]!r}? Give --dates dmy or --dates mdy"
            )
        order = "dmy" if day_first else "mdy"
    return read(*_NAMED_MONTH).fill_null(dmy if order == "dmy" else mdy)

"""The ways in which text spells numbers, truth values and dates."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

#: What stands for no value in a column that is not text, in lower case.
MISSING = [
    *("", "-", "na", "n/a", "null", "none", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
]


@dataclass(frozen=True)
class Spelling:
    name: str
    dtype: pl.DataType
    pattern: str
    #: Converts text that matches the pattern. Null says that it is no such value after all.
    convert: Callable[[pl.Expr], pl.Expr]
    #: The value of `decimal_mark` or `date_order` that this spelling rests on.
    convention: str | None = None

    def could_be(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text) is not None

    def read(self, text: pl.Expr) -> pl.Expr:
        """Convert trimmed text, with null for whatever is spelt otherwise."""
        return pl.when(text.str.contains(f"^(?:{self.pattern})$")).then(self.convert(text))


# A leading zero or plus sign marks a code, such as a postcode or a telephone number.
_WHOLE = "(?:0|[1-9][0-9]{0,37})"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"


def _number(name: str, dtype: pl.DataType, mark: str | None, groups: str = "") -> Spelling:
    whole = f"(?:{_WHOLE}|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)" if groups else _WHOLE
    pattern = f"[-−]?{whole}"
    if dtype.is_float():
        fraction = f"[-−+]?(?:{whole}[{mark}][0-9]*|[{mark}][0-9]+)"
        pattern = f"(?:{pattern}|{fraction}){_EXPONENT}|(?i:[-+]?(?:nan|inf|infinity))"
    changes = {"−": "-", **dict.fromkeys(groups, ""), **({",": "."} if mark == "," else {})}
    allows_accounting = dtype.is_float() and groups
    if allows_accounting:
        amount = f"{whole}[{mark}][0-9]+"
        pattern += f"|[(]{amount}[)]|{amount}-"

    def convert(text: pl.Expr) -> pl.Expr:
        if allows_accounting:
            text = text.str.replace("^[(](.*)[)]$|^(.*)-$", "-${1}${2}")
        return text.str.replace_many(changes).cast(dtype, strict=False)

    return Spelling(name, dtype, pattern, convert, mark)


_SHORT = "[0-9]{1,2}"
_YEAR = "[0-9]{4}"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_SLASHED = f"{_SHORT}/{_SHORT}/(?:{_YEAR}|[0-9]{{2}})|{_SHORT}-{_SHORT}-{_YEAR}"
_TIME = f"[T ]{_SHORT}:[0-9]{{2}}(?::[0-9]{{2}}(?:[.][0-9]{{1,9}})?)?(?: ?[AaPp][Mm])?"
_ZONE = " ?(?:Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)"
#: The name, pattern and layouts of each way to write a day. A short year is tried before a long one.
_DAYS = [
    ("year-first", f"{_YEAR}-{_SHORT}-{_SHORT}|{_YEAR}/{_SHORT}/{_SHORT}", ["%Y-%m-%d"]),
    ("day-first", f"{_SLASHED}|{_SHORT}[.]{_SHORT}[.]{_YEAR}", ["%d-%m-%y", "%d-%m-%Y"]),
    ("month-first", _SLASHED, ["%m-%d-%y", "%m-%d-%Y"]),
    (
        "month-name",
        f"{_SHORT}[- ]{_MONTH}[- ](?:{_YEAR}|[0-9]{{2}})|{_MONTH} {_SHORT},? {_YEAR}",
        ["%d-%B-%y", "%d-%B-%Y", "%B-%d-%Y"],
    ),
]


def _dates(order: str, pattern: str, layouts: list[str]) -> Iterator[Spelling]:
    def day(text: pl.Expr) -> pl.Expr:
        dashed = text.str.replace_all("[/., ]+", "-")
        return pl.coalesce(dashed.str.to_date(layout, strict=False) for layout in layouts)

    def moment(text: pl.Expr) -> pl.Expr:
        clock = text.str.extract(f"({_TIME})").str.slice(1).str.replace(" ", "").fill_null("0:00")
        time = pl.coalesce(
            clock.str.to_time(layout, strict=False)
            for layout in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
        )
        return day(text.str.replace(f"{_TIME}.*", "")).dt.combine(time, "us")

    def instant(text: pl.Expr) -> pl.Expr:
        zone = text.str.extract(f"{_TIME} ?([-+].*)").str.replace(":", "").str.pad_end(5, "0")
        number = zone.cast(pl.Int64, strict=False).fill_null(0)
        minutes = number.sign() * (number.abs() // 100 * 60 + number.abs() % 100)
        return (moment(text) - pl.duration(minutes=minutes)).dt.replace_time_zone("UTC")

    convention = order if order in ("day-first", "month-first") else None
    yield Spelling(f"{order} date", pl.Date(), pattern, day, convention)
    yield Spelling(f"{order} time", pl.Datetime("us"), f"(?:{pattern})(?:{_TIME})?", moment, convention)
    zoned = f"(?:{pattern}){_TIME}{_ZONE}"
    yield Spelling(f"{order} zoned time", pl.Datetime("us", "UTC"), zoned, instant, convention)


INTEGER = _number("integer", pl.Int64(), None)
FLOAT = _number("float", pl.Float64(), ".")
#: By name, the most exact first.
SPELLINGS = {
    spelling.name: spelling
    for spelling in (
        INTEGER,
        _number("long integer", pl.Decimal(38, 0), None),
        FLOAT,
        _number("spaced integer", pl.Int64(), None, "\u00a0\u202f"),
        _number("integer with commas", pl.Int64(), ".", ","),
        _number("integer with points", pl.Int64(), ",", "."),
        _number("float with commas", pl.Float64(), ".", ",\u00a0\u202f'’"),
        _number("float with a decimal comma", pl.Float64(), ",", ".\u00a0\u202f'’"),
        Spelling("boolean", pl.Boolean(), "(?i:true|false)", lambda text: text.str.len_bytes() == 4),
        *(spelling for day in _DAYS for spelling in _dates(*day)),
    )
}

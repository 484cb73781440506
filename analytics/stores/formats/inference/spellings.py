"""The ways in which text spells numbers, truth values and dates."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl
from polars._typing import TimeUnit

from analytics.contracts.usage import MISSING

#: Up to this size, a float holds every whole number.
EXACT_FLOATS = 2**53
#: Each convention, with the one that reads the same text otherwise.
OPPOSITE_CONVENTIONS = {".": ",", ",": ".", "day-first": "month-first", "month-first": "day-first"}
#: The one column of a frame of text.
TEXT = pl.first()


@dataclass(frozen=True)
class Spelling:
    name: str
    dtype: pl.DataType
    pattern: str
    #: Converts text that matches the pattern. Null says that it is no such value after all.
    convert: Callable[[pl.Expr], pl.Expr]
    #: The value of `decimal_mark` or `date_order` that this spelling rests on.
    convention: str | None = None
    #: For floats: tells whether the float that text converts to is the number that the text spells.
    is_exact: Callable[[pl.Expr], pl.Expr] | None = None

    def could_be(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text) is not None

    @property
    def whole_pattern(self) -> str:
        return f"^(?:{self.pattern})$"

    def read(self, texts: pl.Series) -> pl.Series:
        """Convert trimmed text, with null for whatever is spelt otherwise or would change its value."""
        values = evaluate(texts, pl.when(TEXT.str.contains(self.whole_pattern)).then(self.convert(TEXT)))
        if self.is_exact is None:
            return values
        extremes = ((values == 0) | (values.abs() >= EXACT_FLOATS)).arg_true()
        return values.scatter(extremes.filter(~evaluate(texts.gather(extremes), self.is_exact(TEXT))), None)


def evaluate(texts: pl.Series, expression: pl.Expr) -> pl.Series:
    """Return the values of an expression of `TEXT`."""
    return texts.to_frame("text").select(expression).to_series().alias(texts.name)


def present(texts: pl.Series) -> pl.Series:
    """Trim the values, and make the missing ones null."""
    trimmed = texts.str.strip_chars()
    return evaluate(trimmed, pl.when(~TEXT.str.to_lowercase().is_in(MISSING)).then(TEXT))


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

    def plain(text: pl.Expr) -> pl.Expr:
        if allows_accounting:
            text = text.str.replace("^[(](.*)[)]$|^(.*)-$", "-${1}${2}")
        return text.str.replace_many(changes)

    def convert(text: pl.Expr) -> pl.Expr:
        return plain(text).cast(dtype, strict=False)

    def is_exact(text: pl.Expr) -> pl.Expr:
        number, integer = convert(text), plain(text).cast(pl.Int128, strict=False)
        is_out_of_range = (number.is_infinite() | (number == 0)) & text.str.contains("^[^eE]*[1-9]")
        return (integer == number.cast(pl.Int128, strict=False)).fill_null(~is_out_of_range)

    return Spelling(name, dtype, pattern, convert, mark, is_exact if dtype.is_float() else None)


_SHORT = "[0-9]{1,2}"
_YEAR = "[0-9]{4}"
_MONTHS = "january february march april may june july august september october november december"
_MONTH = "(?i:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split()) + "|sept)"
_SLASHED = f"{_SHORT}/{_SHORT}/(?:{_YEAR}|[0-9]{{2}})|{_SHORT}-{_SHORT}-{_YEAR}"
_CLOCK = f"{_SHORT}:[0-9]{{2}}(?::[0-9]{{2}}(?:[.][0-9]{{1,9}})?)?(?: ?[AaPp][Mm])?"
_TIME = f"[T ]{_CLOCK}"
_MICROSECOND_TIME = _TIME.replace("{1,9}", "{1,6}0{0,3}")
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


def _clock(text: pl.Expr) -> pl.Expr:
    layouts = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
    return pl.coalesce(text.str.replace(" ", "").str.to_time(layout, strict=False) for layout in layouts)


def _dates(order: str, pattern: str, layouts: list[str]) -> Iterator[Spelling]:
    def day(text: pl.Expr) -> pl.Expr:
        dashed = text.str.replace_all("[/., ]+", "-")
        return pl.coalesce(dashed.str.to_date(layout, strict=False) for layout in layouts)

    def moment(unit: TimeUnit, text: pl.Expr) -> pl.Expr:
        time = _clock(text.str.extract(f"[T ]({_CLOCK})").fill_null("0:00"))
        date = day(text.str.replace(f"{_TIME}.*", ""))
        # Nanoseconds that are counted in 64 bits reach only so far.
        return (
            pl.when(unit == "us" or date.dt.year().is_between(1678, 2261)).then(date).dt.combine(time, unit)
        )

    def instant(unit: TimeUnit, text: pl.Expr) -> pl.Expr:
        zone = text.str.extract(f"{_TIME} ?([-+].*)").str.replace(":", "").str.pad_end(5, "0")
        number = zone.cast(pl.Int64, strict=False).fill_null(0)
        minutes = number.sign() * (number.abs() // 100 * 60 + number.abs() % 100)
        return (moment(unit, text) - pl.duration(minutes=minutes, time_unit=unit)).dt.replace_time_zone("UTC")

    convention = order if order in OPPOSITE_CONVENTIONS else None
    yield Spelling(f"{order} date", pl.Date(), pattern, day, convention)
    times: dict[TimeUnit, str] = {"us": _MICROSECOND_TIME, "ns": _TIME}
    for unit, time in times.items():
        local, zoned = f"(?:{pattern})(?:{time})?", f"(?:{pattern}){time}{_ZONE}"
        yield Spelling(f"{order} time in {unit}", pl.Datetime(unit), local, partial(moment, unit), convention)
        yield Spelling(
            f"{order} zoned time in {unit}",
            pl.Datetime(unit, "UTC"),
            zoned,
            partial(instant, unit),
            convention,
        )


INTEGER = _number("integer", pl.Int64(), None)
FLOAT = _number("float", pl.Float64(), ".")
TIME_OF_DAY = Spelling("time of day", pl.Time(), _CLOCK, _clock)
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
        TIME_OF_DAY,
    )
}

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr[.]?|zł|Kč)"
_WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? +"
#: Marks a number that is written as codes are: with a leading zero or plus sign.
CODE = r"^\s*(?:-?0[0-9]+(?:[.,][0-9]+)?|[+][0-9]+)\s*$"
#: Marks a fraction of over 17 digits, which no float keeps.
LONG_FRACTION = r"^[^1-9eE]*[1-9](?:[^0-9eE]?[0-9]){16,}[^0-9eE]?[1-9]0*[^0-9eE]*$"
_DIGITS = r"[.,]?[0-9]+(?:(?:[,'’\s][0-9]{2,3})*(?:[.][0-9]*)?|(?:[.'’\s][0-9]{3})*(?:,[0-9]*)?)"
_UNIT = r"%|\s[a-zµ°][A-Za-z]{0,2}|\s[KMGT]i?B"
_NUMBER_OR_TIME_FORMS = (
    rf"[-−+(]?(?:{_CURRENCY}\s*[-−(]?)?{_DIGITS}{_EXPONENT}\s*(?:{_CURRENCY}|{_UNIT})?[-)]?",
    f"(?:{_WEEKDAY})?(?:{'|'.join(day[1] for day in _DAYS)})(?:,?{_TIME}.*)?",
    f"(?:{_WEEKDAY})?(?:{_SHORT}[-/ ])?{_MONTH}[-/ ]+[0-9]+(?:[ ,:][0-9 :+-].*)?",
    f"{_SHORT}/{_YEAR}|{_CLOCK}|(?i:[-+]?(?:nan|inf|infinity))",
)
#: Matches what a person would take for a number or a time, whether or not a spelling reads it.
NUMBER_OR_TIME = rf"^\s*(?:{'|'.join(_NUMBER_OR_TIME_FORMS)})\s*$"


def has_long_fraction(texts: pl.Series) -> bool:
    return texts.filter(texts.str.len_bytes() > 18).str.contains(LONG_FRACTION).any()


def currency_of(texts: pl.Series) -> pl.Series:
    found = TEXT.str.extract(rf"^[-−(]?({_CURRENCY})\s*[-−(]?[.,]?[0-9]")
    return evaluate(texts, found.fill_null(TEXT.str.extract(rf"^[-−(]?[0-9][^A-Za-z]*?({_CURRENCY})[)]?$")))


def undecorated(texts: pl.Series, *, is_time: bool) -> pl.Series:
    """Drop what the type cannot keep: a currency, a plus sign, leading zeros, or the day of the week."""
    if is_time:
        return texts.str.replace_all(rf"^{_WEEKDAY}| [(][A-Z]+[)]$", "").str.replace("GMT$", "UTC")
    return (
        texts.str.replace(rf"^([-−(]?){_CURRENCY}\s*|\s*{_CURRENCY}([)]?)$", "${1}${2}")
        .str.replace("^[(](.*)[)]$", "-${1}")
        .str.replace("^(?:[+]|(-))?0*([0-9])", "${1}${2}")
        .str.replace_all(" ", "\u00a0", literal=True)
    )

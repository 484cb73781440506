"""How a job uses the columns of its input. Readers of text choose each column's type to suit."""

from collections.abc import Iterable, Sequence
from enum import Flag, auto

#: What stands for no value in a column that is not text, in lower case.
MISSING = [
    *("", "-", "--", "–", "—", ".", "..", "...", "na", "n/a", "null", "none", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
]


class Use(Flag):
    """With no flag set, the job only passes the column on, or its use is unknown."""

    NONE = 0
    #: The values are put in order, as by `max` or `<`. Text would silently give another order.
    ORDER = auto()
    #: The values must be numbers or times, as in `sum(x)`, `x = 1` or `cast(x as date)`.
    CALCULATE = auto()
    #: The values are converted by `try_cast`, so one that is no number or time is no error.
    TRY_CAST = auto()
    #: The values are told apart, as in a group-by, a join or `distinct`.
    KEY = auto()
    #: The characters matter, as in `trim` or `like`.
    TEXT = auto()
    #: The values are compared with a word, as in `price <> 'call us'`, so the job expects words among them.
    WORD = auto()
    #: The values order a record's versions, where 1.10 may follow 1.9.
    VERSION = auto()
    #: The values reach the job's result as they are, so a code such as `007` must keep its spelling.
    OUTPUT = auto()
    #: The values are cast to `decimal`, which may keep more digits than a float.
    DECIMAL = auto()


#: A column and one use of it. The column is a name, a nested field's path with dots, a position such as `#2`, or `*`.
ColumnUse = tuple[str, Use]


def with_names(uses: Sequence[ColumnUse], names: Iterable[str]) -> tuple[ColumnUse, ...]:
    """Replace each position with the name that is there."""
    by_position = {f"#{position}": name for position, name in enumerate(names, 1)}
    return tuple((by_position.get(known, known), use) for known, use in uses)


def use_of(name: str, uses: Iterable[ColumnUse]) -> Use:
    """Return all the uses of a column, whatever the case of its name."""
    found = Use.NONE
    for known, use in uses:
        if known == "*" or known.casefold() == name.casefold():
            found |= use
    return found

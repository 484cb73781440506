"""Counts how many of a column's values each spelling reads."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from analytics.stores.formats.inference.spellings import (
    CODE,
    INTEGER,
    NUMBER_OR_TIME,
    OPPOSITE_CONVENTIONS,
    SPELLINGS,
    TEXT,
    TIME_OF_DAY,
    Spelling,
    currency_of,
    present,
    undecorated,
)
from analytics.stores.formats.text.blocks import TextBlock

_SORTABLE = r"^(?:[0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+(?:Z|[+]00:00)?)?|[0-9]{2}(?::[0-9]{2})+)$"
#: Digits and ISO times sort rightly as text if they all have one width. Any other value gives 0.
SORTABLE_WIDTH = pl.when(TEXT.str.contains(_SORTABLE)).then(TEXT.str.len_bytes()).otherwise(0)
_ISO_DAY = (
    "(?:19|20)[0-9]{2}-"
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_ISO_TIME = _ISO_DAY + "[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:[.][0-9]{1,6})?"
#: Common forms, each with a value that stands for all of that form, so that they need no parsing.
_REPRESENTATIVES = {
    "0|-?[1-9][0-9]{0,14}": "1",
    "-?[1-9][0-9]{0,2}[.][0-9]{3}": "1.234",
    "-?(?:0|[1-9][0-9]{0,14})[.][0-9]{1,30}": "1.5",
    _ISO_DAY: "2000-01-01",
    _ISO_TIME: "2000-01-01 00:00",
    _ISO_TIME + "(?:Z|[-+][01][0-9]:[03]0)": "2000-01-01 00:00Z",
}
_REPRESENTATIVE = pl.coalesce(
    *(
        pl.when(TEXT.str.contains(f"^(?:{form})$")).then(pl.lit(one))
        for form, one in _REPRESENTATIVES.items()
    ),
    TEXT,
)
_IS_REPRESENTATIVE = TEXT.is_in(list(_REPRESENTATIVES.values()))
_PREVIEW_VALUES = 10


@dataclass(frozen=True)
class ColumnProfile:
    """Statistics of some of a column's values. `&` gives the same in any order and grouping."""

    #: The number of values that are not missing. `profile_columns` counts all of them as one.
    count: int = 0
    #: How many of them each spelling reads.
    fits: Counter[str] = field(default_factory=Counter)
    #: Whether a word such as `NA` occurs.
    has_marker: bool = False
    #: Whether the values are text even if each file has a spelling of its own.
    is_text: bool = False
    has_long_fraction: bool = False

    # Only `profile_in_detail` fills the rest.
    #: How many values a person would take for numbers or times.
    plausible: int = 0
    currencies: Counter[str] = field(default_factory=Counter)
    #: Whether a number has a leading zero or plus sign.
    has_code: bool = False
    #: Whether a value has a currency, leading zeros or a weekday, or is a time of day.
    is_decorated: bool = False
    sortable_widths: frozenset[int] = frozenset()

    def __and__(self, other: ColumnProfile) -> ColumnProfile:
        return ColumnProfile(
            self.count + other.count,
            self.fits + other.fits,
            self.has_marker or other.has_marker,
            self.is_text or other.is_text,
            self.has_long_fraction or other.has_long_fraction,
            self.plausible + other.plausible,
            self.currencies + other.currencies,
            self.has_code or other.has_code,
            self.is_decorated or other.is_decorated,
            self.sortable_widths | other.sortable_widths,
        )


def profile_columns(columns: Mapping[str, pl.Series]) -> dict[str, ColumnProfile]:
    """Find the spellings that read all of a column. The columns share their queries, as there may be hundreds."""
    if not columns:
        return {}
    distinct = [values.drop_nulls().unique() for values in columns.values()]
    owners = np.repeat(np.arange(len(columns)), list(map(len, distinct)))
    texts = (
        pl.DataFrame({"text": pl.concat(distinct), "owner": owners})
        .with_columns(text=_REPRESENTATIVE)
        .unique()
    )
    marked = set(texts.filter(TEXT.str.strip_chars() != "")["owner"].unique())
    texts = texts.with_columns(present(texts["text"])).drop_nulls()
    examples = dict(
        texts.filter(_IS_REPRESENTATIVE | pl.col("owner").is_first_distinct())
        .group_by("owner")
        .all()
        .iter_rows()
    )
    texts = texts.filter(~_IS_REPRESENTATIVE)
    fits, unusual = {owner: Counter[str]() for owner in examples}, set(texts["owner"].unique())
    for spelling in (one for one in SPELLINGS.values() if one is not TIME_OF_DAY):
        candidates = {owner for owner, some in examples.items() if all(map(spelling.could_be, some))}
        if candidates & unusual:
            theirs = texts.filter(pl.col("owner").is_in(candidates))
            candidates -= set(theirs.filter(spelling.read(theirs["text"]).is_null())["owner"].unique())
        for owner in candidates:
            fits[owner][spelling.name] = 1
    return {
        name: ColumnProfile(
            count=int(owner in examples),
            fits=fits.get(owner, Counter()),
            has_marker=owner in marked,
            is_text=not all(map(_could_be_typed, examples.get(owner, ()))),
        )
        for owner, name in enumerate(columns)
    }


def _could_be_typed(text: str) -> bool:
    return any(spelling.could_be(text) for spelling in SPELLINGS.values())


def profile_in_detail(values: pl.Series) -> ColumnProfile:
    """Count the values that each spelling reads, also those with a currency, leading zeros or a weekday."""
    counted = values.drop_nulls().alias("text").value_counts()
    has_marker = bool((counted["text"].str.strip_chars() != "").any())
    counted = counted.with_columns(present(counted["text"])).drop_nulls()
    forms = counted.select(_REPRESENTATIVE.alias("text"), "count").group_by("text").sum()
    usual = dict(forms.filter(_IS_REPRESENTATIVE).iter_rows())
    fits = Counter(
        {name: sum(n for text, n in usual.items() if one.could_be(text)) for name, one in SPELLINGS.items()}
    )
    widths = frozenset(counted.select(SORTABLE_WIDTH.unique()).to_series())
    found = ColumnProfile(
        int(counted["count"].sum()), +fits, has_marker, plausible=sum(usual.values()), sortable_widths=widths
    )
    if len(usual) == len(forms):
        return found
    texts, weights = forms.filter(
        ~_IS_REPRESENTATIVE & TEXT.str.contains(f"{NUMBER_OR_TIME}|^(?i:true|false)$")
    )
    return found & _profile_unusual(texts, weights) if len(texts) else replace(found, is_text=not usual)


def _profile_unusual(texts: pl.Series, weights: pl.Series) -> ColumnProfile:
    bare = {is_time: undecorated(texts, is_time=is_time) for is_time in (False, True)}
    fits, is_decorated = Counter[str](), False
    for name, spelling in SPELLINGS.items():
        own = bare[spelling.dtype.is_temporal()]
        if len(rows := own.str.contains(spelling.whole_pattern).arg_true()):
            fitting = rows.filter(spelling.read(own.gather(rows)).is_not_null())
            fits[name] = int(weights.gather(fitting).sum())
            is_decorated |= spelling is TIME_OF_DAY or (own != texts).gather(fitting).any()
    currencies = pl.DataFrame([currency_of(texts), weights]).drop_nulls().group_by("text").sum()
    return ColumnProfile(
        fits=fits,
        plausible=int(weights.sum()) - fits["boolean"],
        currencies=Counter(dict(currencies.iter_rows())),
        has_code=texts.str.contains(CODE).any(),
        is_decorated=is_decorated,
    )


def rules_out_opposite(
    texts: pl.Series, spelling: Spelling, block: TextBlock, *, or_needs_none: bool
) -> bool:
    """Tell whether each of the block's files has a value that the opposite convention does not read.

    With `or_needs_none`, a file also passes if it has only plain whole numbers, which both read alike.
    """
    counts = [member.line_count for member in block.members] or [len(texts)]
    if sum(counts) != len(texts) or spelling.convention == delimiter_of(block):
        return False
    # The last spelling of a kind reads the most.
    *_, opposite = (
        one
        for one in SPELLINGS.values()
        if one.convention == OPPOSITE_CONVENTIONS[spelling.convention or ""]
        and (one.dtype == spelling.dtype or one.dtype.is_float())
    )
    rows = pl.DataFrame({"text": texts, "file": np.repeat(np.arange(len(counts)), counts)})
    # The first few values nearly always settle it.
    for some in (rows.filter(pl.int_range(pl.len()).over("file") < _PREVIEW_VALUES), rows):
        some = some.with_columns(present(some["text"])).drop_nulls()
        bare = undecorated(some["text"], is_time=spelling.dtype.is_temporal())
        shown = some.filter(opposite.read(bare).is_null())["file"].unique()
        if len(shown) == len(counts):
            return True
    return (
        or_needs_none
        and some.filter(~pl.col("file").is_in(shown.implode()))["text"]
        .str.contains(INTEGER.whole_pattern)
        .all()
    )


def delimiter_of(block: TextBlock) -> str | None:
    """Return None for JSON. A file with decimal commas counts as one of semicolons, where 1.234 is in doubt."""
    return block.layout and (";" if block.layout.has_decimal_commas else block.layout.delimiter)

"""Profiles an input's columns for type inference, file by file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from analytics.contracts.stores import ReadOptions
from analytics.contracts.usage import Use, use_of
from analytics.stores.formats.inference.codes import Codes
from analytics.stores.formats.inference.column_profile import (
    ColumnProfile,
    delimiter_of,
    profile_columns,
    profile_in_detail,
    rules_out_opposite,
)
from analytics.stores.formats.inference.column_type import (
    WANTS_TYPE,
    ColumnType,
    Origin,
    choose,
    is_portable,
    needs_every_digit,
)
from analytics.stores.formats.inference.spellings import SPELLINGS, has_long_fraction
from analytics.stores.formats.text.blocks import TextBlock, group_blocks, joined

#: Gives the columns of a block as text.
TextsOf = Callable[[TextBlock], Mapping[str, pl.Series]]


@dataclass
class InputProfile:
    """The profile of each column in each file. A task's survey returns it to the driver."""

    columns: defaultdict[str, dict[Origin, ColumnProfile]] = field(default_factory=lambda: defaultdict(dict))
    codes: dict[str, Codes] = field(default_factory=dict)

    def update(self, other: InputProfile, names: Mapping[str, str]) -> None:
        """Add other profiles. `names` gives the name here of each of their columns."""
        for name, known in names.items():
            for origin, profile in other.columns[name].items():
                self.add(known, origin, profile)
            if name in other.codes:
                self.codes[known] = self.codes.get(known, Codes()) & other.codes[name]

    def types(self, names: Iterable[str], options: ReadOptions, is_whole: bool) -> dict[str, ColumnType]:
        return {
            name: choose(name, self.columns[name], self.codes.get(name, Codes()), options, is_whole)
            for name in names
        }

    def add(self, name: str, origin: Origin, profile: ColumnProfile) -> None:
        known = self.columns[name]
        known[origin] = known[origin] & profile if origin in known else profile


class Profiler:
    """Profiles the blocks of one sample, or of one task's surveys."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        #: What earlier surveys have reported, so that the driver gets each code once from a task.
        self._reported: defaultdict[str, Codes] = defaultdict(Codes)

    def profile(
        self,
        blocks: Iterable[TextBlock],
        texts_of: TextsOf,
        *,
        is_sample: bool,
    ) -> InputProfile:
        profiles = InputProfile()
        # In a survey, the rest of a file may be in another split, where it must have the same origin.
        for run in group_blocks(blocks, lambda block: is_sample or block.is_whole_file):
            columns = texts_of(block := joined(run))
            for name, values in columns.items():
                if use_of(name, self.options.uses) & (Use.KEY | Use.TEXT):
                    profiles.codes[name] = profiles.codes.get(name, Codes()) & Codes.of(values.alias("text"))
            for name, origin, profile in self._by_origin(block, columns, texts_of, is_sample):
                profiles.add(name, origin, profile)
        for name, codes in () if is_sample else profiles.codes.items():
            profiles.codes[name] = codes.without(self._reported[name])
            self._reported[name] &= codes
        return profiles

    def _by_origin(
        self, block: TextBlock, columns: Mapping[str, pl.Series], texts_of: TextsOf, is_sample: bool
    ) -> Iterator[tuple[str, Origin, ColumnProfile]]:
        """Profile small files together. Where their spellings may differ, profile each half of them again."""
        wanted = [name for name in columns if use_of(name, self.options.uses) & WANTS_TYPE]
        found = profile_columns({name: values for name, values in columns.items() if name not in wanted})
        found |= {name: profile_in_detail(columns[name]) for name in wanted}
        for name in (name for name in columns if needs_every_digit(use_of(name, self.options.uses))):
            found[name] = replace(found[name], has_long_fraction=has_long_fraction(columns[name]))
        files, varied = block.members or (block,), []
        for name, profile in found.items():
            if len(files) == 1 or self._is_uniform(profile, columns[name], block, is_sample):
                yield name, Origin(tuple(one.file.path for one in files), delimiter_of(block)), profile
            else:
                varied.append(name)
        for half in map(joined, (files[: len(files) // 2], files[len(files) // 2 :]) if varied else ()):
            own = {name: values for name, values in texts_of(half).items() if name in varied}
            yield from self._by_origin(half, own, texts_of, is_sample)

    def _is_uniform(
        self, profile: ColumnProfile, values: pl.Series, block: TextBlock, is_sample: bool
    ) -> bool:
        best = next((one for one in SPELLINGS.values() if profile.fits[one.name] == profile.count), None)
        if best is None:
            return profile.is_text
        return is_portable(best, delimiter_of(block), self.options) or rules_out_opposite(
            values, best, block, or_needs_none=not is_sample
        )

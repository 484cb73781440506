"""Plans a SQL group-by as a step's parts: columns to map, aggregators, and formulas over their results."""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl
from sqlglot import exp

from analytics.contracts.logic import Aggregator
from analytics.errors import UsageError, suggest
from analytics.sql.calls import AGGREGATES, is_aggregate, read_call, refuse_number_named_as_column
from analytics.sql.clauses import explaining, expression, split_alias
from analytics.sql.functions import FUNCTIONS
from analytics.sql.names import Schema, column, match_name, quoted
from analytics.sql.syntax import parse, text_of


class Aggregation:
    """Made without a schema, since a job's steps are laid out before its input is opened."""

    def __init__(self, keys: Sequence[str], aggregates: Sequence[str]) -> None:
        self.keys = keys
        #: The step's aggregators, by the name of their result.
        self.aggregators: dict[str, Aggregator] = {}
        #: The SQL of each result column that is computed from the aggregators' results.
        self.formulas: dict[str, str] = {}
        self._names = [split_alias(text)[1] for text in aggregates]
        self._argument_names: dict[str, str] = {}
        self._calls: list[tuple[str, exp.Expr]] = []
        for text in aggregates:
            with explaining(text):
                self._add(*split_alias(text))

    def arguments(self, schema: Schema) -> list[pl.Expr]:
        """Return the columns that the aggregators read."""
        for text, call in self._calls:
            with explaining(text):
                refuse_number_named_as_column(call, schema)
        return [expression(text, schema).alias(name) for text, name in self._argument_names.items()]

    def results(self, schema: Schema) -> list[pl.Expr]:
        """Return the keys and the aggregates, given the schema of the keys and the aggregators' results."""
        return [
            expression(self.formulas[name], schema).alias(name) if name in self.formulas else column(name)
            for name in (*self.keys, *self._names)
        ]

    def _add(self, text: str, name: str) -> None:
        tree = parse(text)
        if tree.find(exp.Window):
            raise UsageError(
                "Window functions are not supported. To rank within groups, use --top and --per."
            )
        if is_aggregate(tree):
            self._add_call(text, tree, name)
            return
        _require_an_aggregate(tree)

        def as_column(node: exp.Expr) -> exp.Expr:
            if isinstance(node, exp.Column) and not match_name(node.parts[0].name, self.keys):
                raise UsageError(f"{text_of(node)} is neither a key nor inside an aggregate. Add it to --by.")
            if not is_aggregate(node):
                return node
            self._add_call(text, node, text_of(node))
            return parse(quoted(text_of(node))).copy()

        self.formulas[name] = text_of(tree.transform(as_column))

    def _add_call(self, text: str, node: exp.Expr, name: str) -> None:
        call = read_call(node)
        self._calls.append((text, node.copy()))
        self.aggregators[name] = call.spelling.build(
            *map(self._argument_name, call.arguments), *call.literals
        )

    def _argument_name(self, text: str) -> str:
        """Name an argument by its SQL, which errors then show, yet apart from any key."""
        name = text
        while name in self.keys:
            name += " "
        return self._argument_names.setdefault(text, name)


@lru_cache(maxsize=64)
def plan_aggregation(keys: tuple[str, ...], aggregates: tuple[str, ...]) -> Aggregation:
    return Aggregation(keys, aggregates)


def _require_an_aggregate(tree: exp.Expr) -> None:
    if any(map(is_aggregate, tree.walk())):
        return
    for call in tree.find_all(exp.Anonymous):
        if call.name.lower() not in FUNCTIONS:
            hint = suggest(call.name, AGGREGATES) or f" There are {', '.join(AGGREGATES)}."
            raise UsageError(f'No aggregate is called "{call.name}".{hint}')
    raise UsageError(f"Nothing is aggregated. Write, for example, max({text_of(tree)}), or move it to --by.")

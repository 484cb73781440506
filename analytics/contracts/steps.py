"""How a job lays out its parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from injector import Binder, Module

from analytics.contracts.logic import Aggregator, BatchMapper, BatchReducer, Combiner, Mapper, Reducer

AnyMapper = type[Mapper] | type[BatchMapper]
AnyAggregator = type[Aggregator] | Aggregator


@dataclass(frozen=True, kw_only=True)
class Step:
    """Map, then aggregate or reduce by key. With neither, the mapper's rows are the result.

    Classes are built by injection, so an interface such as `Reducer` stands for whatever is bound to it.
    """

    #: A dict maps each named input to its own mapper. With None, rows pass as they are.
    mapper: AnyMapper | Mapping[str, AnyMapper] | None = None
    #: The columns that make the key. A mapper's tuple key fills them in order. None at all means one total.
    keys: Sequence[str] = ("key",)
    #: A dict gives one result column for each name; one aggregator gives `value`.
    aggregator: AnyAggregator | Mapping[str, AnyAggregator] | None = None
    combiner: type[Combiner] | None = None
    reducer: type[Reducer] | type[BatchReducer] | None = None
    #: Fields of the value, or positions in a tuple, that order a key's values. `value` is the value itself.
    sort_values_by: str | int | Sequence[str | int] = ()
    #: Give the mapper all that a task got from the step before as one batch, which must fit in memory.
    all_at_once: bool = False


@dataclass(frozen=True)
class Round:
    """Where a `Repeat` stands. The parts of its steps can ask for it."""

    number: int = 1
    #: The counters of the round before. Those whose names start with `_` are shown nowhere else.
    previous: Mapping[str, int] = field(default_factory=dict)
    #: The counters of all earlier rounds.
    totals: Mapping[str, int] = field(default_factory=dict)


class Repeat:
    """Run steps again and again, each round on the rows of the one before.

    `until` receives the counters of the round that just ended. Without it, all `max_rounds` rounds run;
    with it, a job that has not settled by then fails.

    `result` names a struct column. A row that has a value there leaves the loop, and those values, from all
    rounds, are the loop's rows. Such a loop saves each round, so that a killed run resumes: in the folder
    `checkpoint`, or else beside an output of files until that is written.
    """

    def __init__(
        self,
        *steps: Step,
        until: Callable[[Mapping[str, int]], bool] | None = None,
        max_rounds: int = 100,
        result: str | None = None,
        checkpoint: str | None = None,
    ) -> None:
        self.steps = steps
        self.until = until
        self.max_rounds = max_rounds
        self.result = result
        self.checkpoint = checkpoint


class Steps(Module):
    """A job's steps, in order. `order_by` ranks the result on standard output and for `--top`."""

    def __init__(self, *steps: Step | Repeat, order_by: Sequence[str] = ()) -> None:
        self.steps = steps
        self.order_by = tuple(order_by)

    def configure(self, binder: Binder) -> None:
        binder.bind(Steps, to=self)

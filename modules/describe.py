from injector import Binder, Module

from analytics.contracts.steps import Sql, Step, Steps
from analytics.contracts.stores import ReadOptions
from analytics.contracts.usage import Use
from analytics.jobs.describe import CountSpellings, describe_query


class Describe(Module):
    """Show each column's type, nulls, range and rough distinct count."""

    def configure(self, binder: Binder) -> None:
        # Amounts such as $1,200.50 get the range that SQL would find, while codes and stray words stay text.
        binder.bind(ReadOptions, to=ReadOptions(uses=(("*", Use.TRY_CAST | Use.KEY),)))
        binder.install(Steps(Sql(describe_query), Step(mapper=CountSpellings)))

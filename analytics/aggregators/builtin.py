"""What the built-in aggregators share."""

from analytics.contracts.logic import Aggregator
from analytics.errors import UsageError


class BuiltinAggregator(Aggregator):
    """Holds settings and never a state, so one instance serves every key and task."""

    def __init__(self, column: str | None = None) -> None:
        self.column = column

    def __repr__(self) -> str:
        settings = [f"{name}={value!r}" for name, value in vars(self).items() if name != "column"]
        column = [] if self.column is None else [repr(self.column)]
        return f"{type(self).__name__}({', '.join(column + settings)})"

    def not_numbers(self, found: str) -> UsageError:
        """Return the error for values that cannot be counted with."""
        subject = "the value" if self.column is None else f'"{self.column}"'
        return UsageError(
            f"{type(self).__name__} needs numbers, but {subject} holds {found}. "
            "Convert it first; in SQL, try_cast(… as double) turns what is not a number into null."
        )

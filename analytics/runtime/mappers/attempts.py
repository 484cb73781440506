"""Calls users' code once for each record, with retries, a time limit and many calls in flight."""

import inspect
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

from analytics.columns.objects import snapshot
from analytics.contracts.steps import Step
from analytics.errors import AnalyticsError
from analytics.wiring import event_loop

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10
#: The outputs of this many times `concurrency` records are held until the last of them has ended.
_ROUNDS_AT_ONCE = 64
#: Apart from the shared generator, which a mapper may have seeded.
_JITTER = random.Random()

type OnFailure = Callable[[int, Exception], None]


def copied(outputs: Iterable[Any]) -> list[Any]:
    """Return all the outputs of one call. A call that fails gives none, so they wait until it has ended."""
    return [snapshot(item)[0] for item in outputs]


class Attempts:
    def __init__(self, function: Callable[..., Any], step: Step) -> None:
        self._function, self._step = function, step

    def outputs(
        self, arguments: Sequence[Iterable[Any]], on_failure: OnFailure, *, is_async: bool
    ) -> Iterator[Any]:
        """Yield the outputs in the records' order.

        `on_failure` gets the index of a record whose last attempt raised.
        """
        records = enumerate(zip(*arguments, strict=True))
        if not is_async:
            for index, record in records:
                yield from self._call(index, record, on_failure)
            return
        for some in batched(records, self._step.concurrency * _ROUNDS_AT_ONCE, strict=False):
            for index, outcome in sorted(event_loop.run(self._call_all(some)).items()):
                if isinstance(outcome, Exception):
                    on_failure(index, outcome)
                else:
                    yield from outcome

    def _pauses(self) -> Iterator[float | None]:
        """Yield the pause that follows each attempt if it fails, and None for the last attempt."""
        for number in range(self._step.retries):
            yield min(_FIRST_PAUSE_SECONDS * 2**number, _LONGEST_PAUSE_SECONDS) * (0.5 + _JITTER.random())
        yield None

    def _call(self, index: int, record: tuple[Any, ...], on_failure: OnFailure) -> list[Any]:
        for pause_seconds in self._pauses():
            try:
                return copied(self._function(*record))
            except AnalyticsError:
                raise
            except Exception as error:
                on_failure(index, error) if pause_seconds is None else time.sleep(pause_seconds)
        return []

    async def _call_all(
        self, records: Sequence[tuple[int, tuple[Any, ...]]]
    ) -> dict[int, list[Any] | Exception]:
        import asyncio

        outcomes: dict[int, list[Any] | Exception] = {}
        waiting = iter(records)

        async def work() -> None:
            for index, record in waiting:
                outcome = outcomes[index] = await self._call_async(record)
                if isinstance(outcome, Exception) and self._step.on_error != "skip":
                    for other in workers:
                        other.cancel()
                    return

        workers = [asyncio.create_task(work()) for _ in range(min(self._step.concurrency, len(records)))]
        for ended in await asyncio.gather(*workers, return_exceptions=True):
            if isinstance(ended, Exception):
                raise ended
        has_stopped = self._step.on_error != "skip" and any(
            isinstance(one, Exception) for one in outcomes.values()
        )
        if len(outcomes) < len(records) and not has_stopped:
            raise RuntimeError("a call was cancelled, which would have dropped its record")
        return outcomes

    async def _call_async(self, record: tuple[Any, ...]) -> list[Any] | Exception:
        import asyncio

        for pause_seconds in self._pauses():
            try:
                async with asyncio.timeout(self._step.timeout_seconds) as limit:
                    result = self._function(*record)
                    if inspect.isasyncgen(result):
                        return [snapshot(item)[0] async for item in result]
                    return copied(await result)
            except AnalyticsError:
                raise
            except Exception as error:
                if pause_seconds is None:
                    is_late = isinstance(error, TimeoutError) and limit.expired()
                    return (
                        TimeoutError(f"it took over {self._step.timeout_seconds:g} seconds")
                        if is_late
                        else error
                    )
                await asyncio.sleep(pause_seconds)
        raise AssertionError

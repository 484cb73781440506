"""Serves one task's calls to a Python script, in a process of its own. messages.py describes the exchange."""

import gc
import inspect
import io
import json
import mmap
import os
import pickle
import reprlib
import sys
import traceback
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, repeat
from numbers import Number
from types import GeneratorType, ModuleType
from typing import Any

from analytics.jobs.script import messages
from analytics.jobs.script.messages import Column

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})
_MAPPINGS = (dict, Mapping)
_Answer = list[list[bytes]]


class WrongShapeError(Exception):
    """The script gave something that the contract does not allow."""


def _text(value: Any, role: str) -> bytes:
    if not isinstance(value, (str, int, float, Number)):
        raise WrongShapeError(f"{role} is {reprlib.repr(value)}. Give a string or a number")
    return (value if isinstance(value, str) else str(value)).encode()


def _copy(value: Any) -> Any:
    return pickle.loads(pickle.dumps(value))


def _items(returned: Any, wanted: str) -> Iterable[Any]:
    # Asking an abstract class takes longer than a short call of the script.
    if type(returned) in (list, GeneratorType):
        return returned  # type: ignore[no-any-return]
    if isinstance(returned, str | bytes | Mapping) or not isinstance(returned, Iterable):
        raise WrongShapeError(f"it returned {reprlib.repr(returned)}. Return a list of {wanted}")
    return returned


def _are_pairs(returned: Any) -> bool:
    pairs = list(returned.items()) if isinstance(returned, dict) else returned
    is_listed = isinstance(pairs, list | tuple) and bool(pairs)
    return is_listed and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)


def _values(chunks: bytes) -> list[Any]:
    stream, values = io.BytesIO(chunks), []
    while stream.tell() < len(chunks):
        values += pickle.load(stream)
    return values


def _in_columns(cells: list[bytes]) -> _Answer:
    return [cells[::3], cells[1::3], cells[2::3]]


class LazyValues:
    """Allows `next`, and then one loop. A generator would let a second loop find nothing, in silence."""

    def __init__(self, values: Iterator[Any]) -> None:
        self._values = values
        self._is_read = False

    def __iter__(self) -> Iterator[Any]:
        if self._is_read:
            raise WrongShapeError("lazy values can be read only once. Keep them with `list(values)`")
        self._is_read = True
        return self._values

    def __next__(self) -> Any:
        value = next(iter(self))
        self._is_read = False
        return value


class Emitter:
    """Gathers values by key. Each is copied as it arrives, so a script may reuse its objects."""

    def __init__(self) -> None:
        self._groups: dict[bytes, list[Any]] = defaultdict(list)

    def emit(self, key: Any, value: Any) -> None:
        self._groups[key.encode() if type(key) is str else _text(key, "a key")].append(
            value if type(value) in _IMMUTABLE else _copy(value)
        )

    def emit_all(self, pairs: Iterable[Any]) -> None:
        groups = self._groups
        for pair in pairs:
            if (type(pair) is not tuple and not isinstance(pair, (tuple, list))) or len(pair) != 2:
                raise WrongShapeError(f"it gave {reprlib.repr(pair)} as a pair. Give (key, value)")
            key, value = pair
            if type(key) is str and type(value) in _IMMUTABLE:
                groups[key.encode()].append(value)
            else:
                self.emit(key, value)

    def drain(self) -> _Answer:
        groups, self._groups = self._groups, defaultdict(list)
        return [list(groups), list(map(pickle.dumps, groups.values()))]


class Server:
    def __init__(self, requests: int, answers: int, progress: int) -> None:
        for descriptor in (requests, answers, progress):
            os.set_inheritable(descriptor, False)
        self._requests, self._answers = os.fdopen(requests, "rb"), os.fdopen(answers, "wb")
        # The task reads this after a crash, to tell which row was in hand.
        self._progress = memoryview(mmap.mmap(progress, 8)).cast("Q")
        self._emitter = Emitter()
        # Pickle finds the script's classes through its module.
        self._script = sys.modules["__script__"] = ModuleType("__script__")
        self._function: str | None = None
        self._key: str | None = None

    def serve(self) -> None:
        handlers: dict[int, Any] = {
            messages.START: self._start,
            messages.MAP: self._map_rows,
            messages.COMBINE: self._combine_keys,
            messages.REDUCE: self._reduce_keys,
            messages.STREAM: self._reduce_stream,
        }
        try:
            while self._requests.peek(1):
                kind, columns = messages.receive(self._requests)
                self._answer(messages.DONE, *handlers[kind](*columns))
        except BaseException as error:
            self._answer(messages.FAILED, [json.dumps(self._describe(error)).encode()])

    def _answer(self, kind: int, *columns: list[bytes]) -> None:
        messages.send(self._answers, kind, *map(Column.of, columns))

    def _start(self, column: Column) -> _Answer:
        self._settings = settings = json.loads(column.data)
        self._extra = [json.loads(settings["arguments"])] if settings["arguments"] else []
        exec(compile(settings["source"], settings["name"], "exec"), vars(self._script))
        combine = getattr(self._script, "combine", None)
        kinds = [one.kind for one in inspect.signature(combine).parameters.values()] if combine else []
        positional = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
        takes_more = positional > 2 or inspect.Parameter.VAR_POSITIONAL in kinds
        self._combine_extra = self._extra if takes_more else []
        return [[b"combine" if combine else b""]]

    def _enter(self, function: str, key: str, position: int) -> None:
        self._function, self._key, self._progress[0] = function, key, position

    def _map_rows(
        self, keys: Column, counts: Column, names: Column, indexes: Column, values: Column
    ) -> _Answer:
        cells = zip(map(names.texts().__getitem__, indexes.numbers()), values.texts(), strict=True)
        rows = map(dict, map(islice, repeat(cells), counts.numbers()))
        dropped, has_emitter = b"", self._settings["emit"]
        for row, (key, columns) in enumerate(zip(keys.texts(), rows, strict=True), 1):
            self._enter("map", key, row)
            if has_emitter:
                ignored = self._script.map(key, columns, self._emitter, *self._extra)
                if inspect.isgenerator(ignored):
                    raise WrongShapeError("it yields, but has an emitter. Call emitter.emit(key, value)")
                if ignored is not None and not dropped and _are_pairs(ignored):
                    dropped = b"pairs"
            else:
                pairs = self._script.map(key, columns, *self._extra)
                self._emitter.emit_all(
                    pairs.items() if isinstance(pairs, dict) else _items(pairs, "(key, value)")
                )
        return [*self._emitter.drain(), [dropped]]

    def _combine_keys(self, keys: Column, chunks: Column) -> _Answer:
        for at, (key, own) in enumerate(zip(keys.texts(), chunks.items(), strict=True), 1):
            self._enter("combine", key, at)
            values: Any = _values(own)
            if len(values) > 1:
                values = self._script.combine(key, values, *self._combine_extra)
            for value in _items(values, "values"):
                self._emitter.emit(key, value)
        return self._emitter.drain()

    def _reduce_keys(self, keys: Column, chunks: Column) -> _Answer:
        numbered = enumerate(zip(keys.texts(), chunks.items(), strict=True), 1)
        return _in_columns([part for at, (key, own) in numbered for part in self._reduce(key, [own], at)])

    def _reduce_stream(self, keys: Column) -> _Answer:
        more = iter(lambda: messages.receive(self._requests), (messages.DONE, []))
        cells = self._reduce(keys.texts()[0], (columns[0].data for _, columns in more), 1)
        deque(more, maxlen=0)
        return _in_columns(cells)

    def _reduce(self, key: str, joined: Iterable[bytes], position: int) -> list[bytes]:
        """Return each cell's row key, name and value in turn."""
        self._enter("reduce", key, position)
        each = chain.from_iterable(map(_values, joined))
        rows = self._script.reduce(
            key, LazyValues(each) if self._settings["lazy_values"] else list(each), *self._extra
        )
        if not isinstance(rows, _MAPPINGS) or not all(map(isinstance, rows.values(), repeat(_MAPPINGS))):
            raise WrongShapeError(f"it returned {reprlib.repr(rows)}. Return {{row_key: {{column: value}}}}")
        cells = []
        for row_key, columns in rows.items():
            row = _text(row_key, "a row's key")
            for name, value in columns.items():
                cells += [row, _text(name, "a column's name"), _text(value, "a column's value")]
        return cells

    def _describe(self, error: BaseException) -> dict[str, Any]:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self._settings["name"]]
        code = getattr(getattr(self._script, self._function or "", None), "__code__", None)
        message = str(error)[:2000].encode(errors="replace").decode()
        return {
            "function": self._function,
            "key": self._key and self._key[:500],
            "line": lines[-1] if lines else code and code.co_firstlineno,
            "reason": f"{message}."
            if isinstance(error, WrongShapeError)
            else f"{type(error).__name__}: {message}",
        }


if __name__ == "__main__":
    # A request's values are many new objects at once, and none of them garbage.
    gc.set_threshold(50_000)
    Server(*map(int, sys.argv[1:])).serve()

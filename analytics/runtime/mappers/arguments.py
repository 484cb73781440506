"""Works out which columns a `Mapper` reads, and how to call it for each record."""

import dis
import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from analytics.errors import UsageError

#: With any of these, code can reach a variable without naming it.
REFLECTION = {"locals", "vars", "eval", "exec", "breakpoint", "set_trace", "_getframe", "currentframe"}
_SIMPLE_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_COMMON_CONSTANT")


@dataclass(frozen=True)
class MapSignature:
    #: The keyword-only parameters, which name columns, each with its default. Empty for a `map` that takes a record.
    columns: dict[str, Any]
    #: For a `map` that takes a row: the only keys that it looks up, if its code proves that.
    keys: Sequence[str] | None
    is_async: bool

    @classmethod
    def of(cls, mapper: type) -> MapSignature:
        function = inspect.getattr_static(mapper, "map")
        is_async = any(test(mapper.map) for test in (inspect.iscoroutinefunction, inspect.isasyncgenfunction))  # type: ignore[attr-defined]
        parameters = list(inspect.signature(mapper.map).parameters.values())  # type: ignore[attr-defined]
        parameters = parameters[inspect.isfunction(function) :]
        by_position = [one for one in parameters if one.kind not in (one.KEYWORD_ONLY, one.VAR_KEYWORD)]
        named = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
        if by_position:
            if (
                len(
                    [
                        one
                        for one in parameters
                        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
                    ]
                )
                > 1
            ):
                names = ", ".join(one.name for one in parameters)
                raise UsageError(
                    f"{mapper.__name__}.map takes one record. For columns, write map(self, *, {names})."
                )
            return cls(
                {}, _literal_keys(function.__code__) if inspect.isfunction(function) else None, is_async
            )
        if not named:
            raise UsageError(
                f"{mapper.__name__}.map takes nothing. Write map(self, row), or map(self, *, COLUMN, …)."
            )
        return cls(named, None, is_async)


@lru_cache(maxsize=256)
def _literal_keys(code: types.CodeType) -> list[str] | None:
    """Return the keys that a method looks up in its argument, unless it may use the argument in any other way.

    The uses that count are `row["key"]`, `row.get("key")` with or without a simple default, and `"key" in row`.
    """
    if code.co_argcount < 2 or code.co_varnames[1] in code.co_cellvars or REFLECTION & {*code.co_names}:
        return None
    row, keys = code.co_varnames[1], []
    listing = [
        one for one in dis.get_instructions(code) if one.opname not in ("EXTENDED_ARG", "NOP", "NOT_TAKEN")
    ]
    for position, instruction in enumerate(listing):
        # A fused instruction acts on two variables, and only the second is then on top of the stack.
        *earlier, last = (
            instruction.argval
            if isinstance(instruction.argval, tuple) and "FAST" in instruction.opname
            else [instruction.argval]
        )
        if "FAST" not in instruction.opname or row not in (*earlier, last):
            continue
        is_load = instruction.opname.endswith(("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK"))
        key = _key_at(listing, position) if is_load and row not in earlier else None
        if key is None:
            return None
        keys.append(key)
    return list(dict.fromkeys(keys))


def _key_at(listing: Sequence[dis.Instruction], position: int) -> str | None:
    def text(instruction: dis.Instruction) -> str | None:
        return (
            instruction.argval
            if instruction.opname == "LOAD_CONST" and type(instruction.argval) is str
            else None
        )

    match [
        (one.opname, one.argrepr if one.opname == "BINARY_OP" else one.argval)
        for one in listing[position + 1 : position + 5]
    ]:
        case [("LOAD_CONST", str(key)), ("BINARY_OP", "[]"), *_]:
            return key
        case [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), ("CALL", 1), *_]:
            return key
        case [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), (load, _), ("CALL", 2)] if (
            load in _SIMPLE_LOADS
        ):
            return key
        case [("CONTAINS_OP", _), *_] if not listing[position].is_jump_target and not isinstance(
            listing[position].argval, tuple
        ):
            return text(listing[position - 1])
    return None


def by_position(method: Any, names: Sequence[str]) -> Callable[..., Any]:
    """Return a function that takes a method's keyword-only arguments by position, which is faster."""
    function = getattr(method, "__func__", None)
    code = function.__code__ if inspect.isfunction(function) else None
    is_plain = (
        code and code.co_argcount == 1 and not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    )
    if (
        code
        and function
        and is_plain
        and list(code.co_varnames[1 : 1 + code.co_kwonlyargcount]) == list(names)
    ):
        # The same code with another signature spares a second call for each record.
        changed = code.replace(co_argcount=1 + len(names), co_kwonlyargcount=0)
        copy = types.FunctionType(
            changed, function.__globals__, function.__name__, None, function.__closure__
        )
        return types.MethodType(copy, method.__self__)
    return lambda *values: method(**dict(zip(names, values, strict=True)))

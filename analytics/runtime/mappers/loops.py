"""Turns a method that takes one record into one generator that takes them all.

Making and ending a generator for each record costs about as much as a light mapper's own work. So where the meaning
stays the same, `map` is compiled anew from its source with a loop around its body, and `row["url"]` becomes a variable.
"""

import ast
import dis
import inspect
import linecache
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

from analytics.runtime.mappers.arguments import REFLECTION
from analytics.runtime.mappers.pairs import SCOPES, TOOLS, gathering_pairs

#: Takes a tuple of arguments for each record, and yields all that they give, for `collect`.
type Loop = Callable[[Iterable[tuple[Any, ...]]], Iterator[Any]]

#: No source can spell this name, nor a key's name with it in front, so they clash with none of the user's.
_RECORDS = ".records"


def calling(function: Callable[..., Iterable[Any]], argument_count: int) -> Loop:
    """Return a loop that calls the function for each record."""
    return partial(_calling_loop(argument_count), function)


@cache
def _calling_loop(argument_count: int) -> Any:
    """Compile the loop, since Python calls fastest where the number of arguments is written out."""
    arguments = "".join(f"a{number}, " for number in range(argument_count))
    source = f"lambda function, records: (item for {arguments} in records for item in function({arguments}))"
    return eval(compile(source, __file__, "eval"))


def inlined(method: Any, keys: Sequence[str] = ()) -> Loop | None:
    """Return a loop with the method's body in it, or None if that might behave otherwise than calls.

    A record has the method's arguments in order. With `keys`, it has those values of the method's row instead.
    """
    function = getattr(method, "__func__", None)
    if not inspect.isfunction(function) or not _is_self_contained(function.__code__):
        return None
    source = "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))
    code = _loop_code(function.__code__, source, tuple(keys))
    if code is None:
        return None
    loop = types.FunctionType(code, function.__globals__, argdefs=(TOOLS,), closure=function.__closure__)
    return types.MethodType(loop, method.__self__)


@lru_cache(maxsize=256)
def _is_self_contained(code: types.CodeType) -> bool:
    """Whether the code is a generator in which no variable could carry a value from one record to the next."""
    kinds = inspect.CO_GENERATOR | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    # The compiler checks a variable only where it may not have been set.
    may_be_unset = any(one.opname == "LOAD_FAST_CHECK" for one in dis.get_instructions(code))
    return (
        code.co_flags & kinds == inspect.CO_GENERATOR
        and (code.co_argcount, bool(code.co_kwonlyargcount)) in ((1, True), (2, False))
        and not (may_be_unset or code.co_cellvars or REFLECTION & {*code.co_names})
    )


@lru_cache(maxsize=256)
def _loop_code(code: types.CodeType, source: str, keys: tuple[str, ...]) -> types.CodeType | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
            # The file may have changed since it was imported.
            if _compiled_in(tree, code) != code:
                return None
        except SyntaxError:
            return None
        definition = next((node for node in ast.walk(tree) if _defines(node, code)), None)
        if not isinstance(definition, ast.FunctionDef) or not _put_in_loop(definition, code, keys):
            return None
        loop = _compiled_in(ast.fix_missing_locations(tree), code)
    return loop if loop and loop.co_freevars == code.co_freevars else None


def _defines(node: ast.AST, code: types.CodeType) -> bool:
    if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
        return False
    return min([node.lineno, *(one.lineno for one in node.decorator_list)]) == code.co_firstlineno


def _compiled_in(module: ast.Module, like: types.CodeType) -> types.CodeType | None:
    """Compile the whole module, on which a method's code depends, and return the method's."""
    found = [compile(module, like.co_filename, "exec", dont_inherit=True)]
    for code in found:
        if (code.co_qualname, code.co_firstlineno) == (like.co_qualname, like.co_firstlineno):
            return code
        found += (one for one in code.co_consts if isinstance(one, types.CodeType))
    return None


def _put_in_loop(definition: ast.FunctionDef, code: types.CodeType, keys: Sequence[str]) -> bool:
    """Rewrite the definition in place, and tell whether that was possible."""
    own, *arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    rewriter, row = _Rewriter(arguments[0], keys), arguments[0]
    rebound = {
        node.arg if isinstance(node, ast.arg) else node.id
        for statement in definition.body
        for node in ast.walk(statement)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
    }
    targets = [f"{_RECORDS} {key}" for key in keys] or arguments
    loop = ast.For(
        ast.Tuple([ast.Name(name, ast.Store()) for name in targets], ast.Store()),
        ast.Name(_RECORDS),
        [rewriter.visit(statement) for statement in definition.body],
        [],
    )
    definition.body = gathering_pairs(ast.copy_location(loop, definition))
    definition.args = ast.arguments(
        [], [ast.arg(own), ast.arg(_RECORDS), ast.arg(".tools")], None, [], [], None, []
    )
    needs_row = row in rebound or any(isinstance(one, ast.Name) and one.id == row for one in ast.walk(loop))
    return not (rewriter.has_other_return or own in rebound or (keys and needs_row))


class _Rewriter(ast.NodeTransformer):
    """Makes `return` go on to the next record, and a look-up in the row read a variable."""

    def __init__(self, row: str, keys: Sequence[str]) -> None:
        self._row, self._keys = row, keys
        self._around: list[ast.AST] = []
        self.has_other_return = False

    def visit(self, node: ast.AST) -> Any:
        self._around.append(node)
        changed = self._replacement(node)
        result = ast.copy_location(changed, node) if changed else self.generic_visit(node)
        self._around.pop()
        return result

    def _replacement(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Return(value) if not any(isinstance(one, SCOPES) for one in self._around):
                self.has_other_return |= value is not None or any(
                    isinstance(one, ast.For | ast.While | ast.TryStar) for one in self._around
                )
                return ast.Continue()
            case ast.Subscript(ast.Name(name), ast.Constant(str(key)), ast.Load()) | ast.Call(
                ast.Attribute(ast.Name(name), "get"),
                [ast.Constant(str(key))] | [ast.Constant(str(key)), ast.Constant()],
                [],
            ) if name == self._row and key in self._keys:
                return ast.Name(f"{_RECORDS} {key}")
        return None

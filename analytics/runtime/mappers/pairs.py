"""Rewrites a loop's `yield key, value` to append to two lists, which takes half the time of leaving the generator.

A pair is still yielded if it could be changed, has long text or other types than the last, or finds the lists full.
"""

import ast
from typing import Any

from analytics.columns.collector import ITEMS_AT_ONCE, SHORT_TEXT, Pairs
from analytics.columns.objects import IMMUTABLE

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
#: For the types of a key and a value: each as a type of fixed size and as a type of text, one of which is None.
_KINDS = {
    (key, value): tuple(
        kind if (kind in (str, bytes)) == is_text else None
        for kind in (key, value)
        for is_text in (False, True)
    )
    for key in IMMUTABLE
    for value in IMMUTABLE
}
#: The loop's last argument, `.tools`. The user's code may have given other meanings to the names of built-ins.
TOOLS = (type, len, Pairs, _KINDS, (None,) * 4)

_START = """
type, len, Pairs, kinds, no_kinds = tools
key_kind, key_text, value_kind, value_text = no_kinds
keys, values = [], []
"""
_FLUSH = """
if keys:
    yield Pairs(keys, values)
    keys, values = [], []
"""
_IS_ALIKE = f"""
    (type(key) is key_text and len(key) <= {SHORT_TEXT} or type(key) is key_kind)
    and (type(value) is value_kind or type(value) is value_text and len(value) <= {SHORT_TEXT} or value is None)
    and len(keys) < {ITEMS_AT_ONCE}
"""
_YIELD = """
yield key, value
key_kind, key_text, value_kind, value_text = kinds.get((type(key), type(value)), no_kinds)
"""


def gathering_pairs(loop: ast.For) -> list[ast.stmt]:
    """Return statements that give the loop's items. They gather them only if every `yield` is of a simple pair."""
    own = _own_nodes(loop)
    statements = [node for node in own if _is_simple_pair(node)]
    if len(statements) < sum(isinstance(node, ast.Yield | ast.YieldFrom) for node in own):
        return [loop]
    _Appender(statements).visit(loop)
    return [*_hidden(_START, loop), loop, *_hidden(_FLUSH, loop)]


def _own_nodes(loop: ast.For) -> list[ast.AST]:
    found: list[ast.AST] = [loop]
    for node in found:
        found += (child for child in ast.iter_child_nodes(node) if not isinstance(child, SCOPES))
    return found


def _is_simple_pair(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Yield(ast.Tuple([_, _] as parts))):
            return not any(isinstance(one, ast.Starred | ast.Tuple | ast.List | ast.Dict) for one in parts)
    return False


def _hidden(source: str, place: ast.AST) -> list[Any]:
    """Parse statements that stand at the place's line. Their names get a dot, so that none is one of the user's."""
    module = ast.parse(source)
    for node in ast.walk(module):
        ast.copy_location(node, place)
        if isinstance(node, ast.Name):
            node.id = f".{node.id}"
    return module.body


class _Appender(ast.NodeTransformer):
    def __init__(self, statements: list[ast.AST]) -> None:
        self._statements = statements

    def visit_Expr(self, node: Any) -> Any:
        if node not in self._statements:
            return node
        source = f"key, value = pair\nif ({_IS_ALIKE}):\n    keys.append(key)\n    values.append(value)"
        unpacking, choice = _hidden(source, node)
        unpacking.value, choice.orelse = node.value.value, _hidden(_FLUSH + _YIELD, node)
        return [unpacking, choice]

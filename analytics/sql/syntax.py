"""Parsing. Calls keep the name and the arguments that the user wrote, whatever the function."""

from functools import lru_cache

from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokens import Tokenizer

from analytics.errors import UsageError

_SPECIAL_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING")


class _Tokenizer(Tokenizer):
    IDENTIFIERS = ['"', "`"]  # noqa: RUF012
    KEYWORDS = {**Tokenizer.KEYWORDS, "//": TokenType.DIV}  # noqa: RUF012


class _Parser(Parser):
    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = {name: Parser.FUNCTION_PARSERS[name] for name in _SPECIAL_SYNTAX}  # noqa: RUF012


class SqlSyntaxError(UsageError):
    """The text is not one SQL expression."""


@lru_cache(maxsize=1024)
def parse(text: str) -> exp.Expr:
    """Return the tree of one expression. It is shared between callers, so copy it before changing it."""
    try:
        trees = _Parser().parse_into(exp.Condition, _Tokenizer().tokenize(text), text)
    except TokenError:
        raise SqlSyntaxError("A quote or a comment is not closed.") from None
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        if near == ",":
            raise SqlSyntaxError("Give one expression, and repeat the option for the next.") from None
        raise SqlSyntaxError(
            f"The SQL is not valid{f' near {near!r}' if near else ''}. "
            "Text goes in 'single quotes', and a name that has spaces or is a keyword in \"double quotes\"."
        ) from None
    if len(trees) != 1 or trees[0] is None:
        raise SqlSyntaxError("Give exactly one expression.")
    return trees[0]


def constant(node: exp.Expr) -> object:
    """Return the Python value of a literal or a list of them, or None for anything else."""
    if isinstance(node, exp.Array):
        return [constant(item) for item in node.expressions]
    if isinstance(node, exp.Neg):
        value = constant(node.this)
        return -value if isinstance(value, int | float) else None
    if not isinstance(node, exp.Literal):
        return None
    if node.is_string:
        return node.name
    return int(node.name) if node.name.isdigit() else float(node.name)


def text_of(node: exp.Expr) -> str:
    """Return the node as SQL, for names and messages. Parsed again, it may not mean quite the same."""
    return node.sql(normalize_functions="lower")

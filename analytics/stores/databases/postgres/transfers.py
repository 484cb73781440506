"""How a staged value goes into a column of another type, and how to tell that it would change."""

from analytics.stores.databases.postgres.values import without_size
from analytics.stores.databases.staging import Transfer

_NUMBERS = {"smallint", "integer", "bigint", "numeric", "real", "double precision"}
_MOMENTS = {"date", "timestamp without time zone", "timestamp with time zone"}
_TEXTS = {"text", "character varying", "character", "name"}
#: Pairs of a staged type and a column's type that holds all its values.
_WIDENINGS = {("smallint", "integer"), ("smallint", "bigint"), ("integer", "bigint")}


def transfer(value: str, source_type: str, target_type: str) -> Transfer:
    if source_type == target_type:
        return Transfer(value)
    if (source_type, target_type) in _WIDENINGS:
        return Transfer(f"{value}::{target_type}")
    source, target = without_size(source_type), without_size(target_type)
    if source in _NUMBERS and target == "boolean":
        return Transfer(f"({value} != 0)", f"{value} NOT IN (0, 1)")
    if source == "boolean" and target in _NUMBERS:
        value, source = f"{value}::integer", "integer"
    if source == "json":
        value, source = f"{value}::text", "text"
    if source == "text" and target.endswith("[]"):
        elements = f"ARRAY(SELECT json_array_elements_text({value}::json))"
        value = f"(CASE WHEN {value} IS NOT NULL THEN {elements} END)"
    # A float's text has every digit; its direct cast to numeric has 15.
    exact = f"{value}::text" if source in ("real", "double precision") and target == "numeric" else value
    stored = f"{exact}::{target_type}"
    return Transfer(stored, _changes(value, source, stored, target, is_sized=target != target_type))


def _changes(value: str, source: str, stored: str, target: str, *, is_sized: bool) -> str | None:
    if target in _NUMBERS and source in {*_NUMBERS, "text"}:
        differs = f"{stored}::text::numeric != {value}::text::numeric"
        return f"{differs} OR {value} ~ '^0[0-9]'" if source == "text" else differs
    if target in _MOMENTS and source in {*_MOMENTS, "text"}:
        return f"{stored}::timestamptz != {value}::timestamptz"
    if target in _TEXTS:
        return f"{stored}::text != {value}::text"
    if source != "text":
        return f"{stored}::{source} != {value}"
    # Text is parsed, as into uuid or jsonb, and that fails aloud. Only a size cuts silently.
    unsized = {"character[]": "text[]", "bit": "varbit"}.get(target, target)
    return f"{stored}::{unsized} != {value}::{unsized}" if is_sized else None

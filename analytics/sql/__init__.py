"""SQL expressions as Polars expressions. Wherever one is wanted, an exact column name wins."""

from analytics.sql.clauses import condition, expression, named_expression, ordering, output_name
from analytics.sql.names import find_column

__all__ = ["condition", "expression", "find_column", "named_expression", "ordering", "output_name"]

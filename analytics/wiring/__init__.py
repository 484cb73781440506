"""Parse, print, check and build the wiring of a job."""

from analytics.wiring.entries import Bind, dumps, loads
from analytics.wiring.scopes import worker

__all__ = ["Bind", "dumps", "loads", "worker"]

"""The service's one credential."""

import os
import secrets
from pathlib import Path

from analytics.errors import UsageError

VARIABLE = "ANALYTICS_TOKEN"


def load_token(folder: Path) -> tuple[str, str]:
    """Return the token, which is made at the first start, and where it is kept."""
    if token := os.environ.get(VARIABLE, "").strip():
        return token, VARIABLE
    path = folder / "token"
    if not path.exists():
        path.touch(0o600)
    if path.stat().st_mode & 0o077:
        raise UsageError(f"Other accounts can open {path}. Remove it to get a new token, or chmod 600 it.")
    if not (token := path.read_text().strip()):
        token = secrets.token_urlsafe(32)
        path.write_text(f"{token}\n")
    return token, str(path)

"""`analytics new`."""

import keyword
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from string import Template

from analytics.cli.arguments import Parser
from analytics.errors import UsageError

_TEMPLATE = Path(__file__).with_name("project")


def new(arguments: Sequence[str]) -> None:
    parser = Parser("analytics new", description="Write a small job project with a passing test.")
    parser.add_argument("name", metavar="NAME", help="the project's folder, and its job's name")
    folder = Path(parser.parse_args(arguments).name)
    module = folder.name.replace("-", "_").lower()
    if not re.fullmatch(r"[a-z]\w*", module, re.ASCII) or keyword.iskeyword(module):
        raise UsageError(
            f'"{folder.name}" cannot name a Python module. Use letters, digits, - and _, a letter first.'
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists. Choose another name, or remove it.")
    if (spec := find_spec(module)) and spec.origin:
        raise UsageError(f'A Python module called "{module}" is already installed. Choose another name.')
    names = {"name": folder.name, "module": module, "job": module.title().replace("_", "") + "Job"}
    for source in sorted(_TEMPLATE.rglob("*.template")):
        relative = str(source.relative_to(_TEMPLATE).with_suffix(""))
        target = folder / relative.replace("NAME", folder.name).replace("MODULE", module)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text("utf-8")).substitute(names), "utf-8")
    pytest = Path(sys.executable).with_name("python")
    print(
        f"Wrote {folder}. In it, try:\n  analytics run {folder.name}\n  {pytest} -m pytest", file=sys.stderr
    )

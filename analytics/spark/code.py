"""Finds the code that is not installed, which executors must be sent and a fingerprint must cover."""

import ast
import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

from analytics.wiring.definitions import pack_classes

#: Larger files beside a package's code are taken for inputs, and stay behind.
MAX_DATA_FILE_BYTES = 10_000_000

#: A folder on the path that holds this file holds libraries, as site-packages does.
LIBRARIES_MARKER = "analytics-libraries.json"

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return, ast.withitem)
_RELATIVE_PATH = re.compile(r"\w[\w./ -]{0,200}", re.ASCII)
_OUR_PACKAGES = {Path(__file__).resolve().parents[2] / name for name in ("analytics", "modules")}


def own_code() -> list[Path]:
    """Return the top-level packages and modules that are loaded from outside the environment, and what they import."""
    packed = [str(Path(root).absolute()) for root in sys.path if Path(root, LIBRARIES_MARKER).is_file()]
    installed = (*_INSTALLED, *packed)
    found = {top for top in _OUR_PACKAGES if not str(top).startswith(installed)}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and name != "__main__" and not file.startswith(installed):
            top = _top_of(name, file)
            found.update([top] if top else [])
    waiting = [*found, *filter(None, [_main_file()])]
    while waiting:
        top = waiting.pop()
        # An import within a function may not have run on the driver.
        for name in _imported_by(top):
            for sibling in (top.parent / name, top.parent / f"{name}.py"):
                code = sibling if sibling.suffix else sibling / "__init__.py"
                if sibling not in found and code.is_file():
                    found.add(sibling)
                    waiting.append(sibling)
    modules = [top for top in [*found, _main_file()] if top and top.suffix == ".py" and top.exists()]
    found.update(file for module in modules for file in _files_beside(module, module.stat().st_mtime_ns))
    return sorted(top for top in found if top.exists())


@cache
def _files_beside(module: Path, version: int) -> list[Path]:
    """Return the data files and folders that a module outside any package finds through `__file__`."""
    statements = [node for node in _syntax_nodes(module.read_bytes()) if isinstance(node, _SIMPLE_STATEMENTS)]
    anchors = {"__file__"}
    texts: set[str] = set()
    for statement in statements:
        nodes = list(ast.walk(statement))
        if any(isinstance(node, ast.Name) and node.id in anchors for node in nodes):
            anchors.update(
                node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            )
            texts.update(
                node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
            )
    tops = [module.parent / text.partition("/")[0] for text in texts if _RELATIVE_PATH.fullmatch(text)]
    return [top for top in tops if top.exists()]


def paths_named_in_code() -> set[Path]:
    """Return the files and folders that text in the job's own code names, from its folder or from the working one."""
    found: set[Path] = set()
    for top in (top for top in own_code() if top not in _OUR_PACKAGES):
        named = {
            (folder, text)
            for file in files_of(top)
            if file.suffix == ".py"
            for folder in (Path.cwd(), top.parent, file.parent)
            for text in _possible_paths(file.read_bytes())
        }
        # Of thousands of texts hardly any is a path, and making a Path of each would take longer than the look.
        paths = (folder / text for folder, text in named if os.path.exists(os.path.join(folder, text)))  # noqa: PTH110, PTH118
        found.update(
            path for path in paths if path.is_file() or (path.is_dir() and path.is_relative_to(top.parent))
        )
    return found


@lru_cache(maxsize=10_000)
def _possible_paths(source: bytes) -> set[str]:
    texts = (node.value for node in _syntax_nodes(source) if isinstance(node, ast.Constant))
    return {
        text
        for text in texts
        if isinstance(text, str) and _RELATIVE_PATH.fullmatch(text.removeprefix("/").removeprefix("./"))
    }


def _syntax_nodes(source: bytes) -> Iterator[ast.AST]:
    with suppress(SyntaxError):
        yield from ast.walk(ast.parse(source))


@cache
def _top_of(name: str, file: str) -> Path | None:
    path = Path(file).absolute()
    depth = name.count(".") + (path.stem == "__init__")
    top = [path, *path.parents][min(depth, len(path.parents))]
    return (
        top
        if top.name.partition(".")[0] == name.partition(".")[0] and top.name not in ("pyspark", "py4j")
        else None
    )


def _main_file() -> Path | None:
    file = getattr(sys.modules["__main__"], "__file__", None)
    return (
        Path(file).absolute() if file and not file.startswith(_INSTALLED) and Path(file).is_file() else None
    )


def project_code(project: Path) -> list[Path]:
    """Return a project's top-level modules and packages, without its tests."""
    entries = [
        entry for root in (project, project / "src") if root.is_dir() for entry in sorted(root.iterdir())
    ]
    return [
        entry
        for entry in entries
        if entry.stem.isidentifier()
        and not entry.stem.startswith(("test_", "conftest"))
        and entry.name not in ("tests", "src", "scripts", "setup.py")
        and (entry.suffix == ".py" or (entry / "__init__.py").is_file() or entry.name == "modules")
    ]


def files_of(top: Path) -> Iterator[Path]:
    for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
        hidden = any(part.startswith((".", "__pycache__")) for part in path.relative_to(top).parts)
        if (
            not hidden
            and path.is_file()
            and (path.suffix in (".py", ".so") or path.stat().st_size <= MAX_DATA_FILE_BYTES)
        ):
            yield path


@cache
def _imported_by(top: Path) -> frozenset[str]:
    names: set[str] = set()
    for path in [] if top in _OUR_PACKAGES else files_of(top):
        for node in _syntax_nodes(path.read_bytes()) if path.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return frozenset(name.partition(".")[0] for name in names)


def code_digest(wiring: str) -> str:
    """Return a hash of the job's code. A script's classes count with the globals that they use."""
    # cloudpickle gives each class a random name of 32 hex digits.
    classes = re.sub(rb"(?<=\x8c )[0-9a-f]{32}", b"", pack_classes(wiring))
    return hashlib.sha256("".join([_release(), *map(digest, own_code())]).encode() + classes).hexdigest()


@cache
def _release() -> str:
    return version("wired-analytics")


def digest(top: Path) -> str:
    return _our_digest(top) if top in _OUR_PACKAGES else _digest(top)


def _digest(top: Path) -> str:
    """Hash code by its content, and data files by their size and time."""
    total = hashlib.sha256(top.name.encode())
    for path in files_of(top):
        status = path.stat()
        total.update(
            path.read_bytes() if path.suffix == ".py" else f"{status.st_size} {status.st_mtime_ns}".encode()
        )
    return total.hexdigest()


_our_digest = cache(_digest)

"""Named jobs: `conf/jobs/NAME.toml` in the current folder, and the built-in ones."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analytics.errors import UsageError, refuse_problems, suggest
from analytics.launch.options import convert_options

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds `conf` within the package; a checkout holds it beside.
BUILT_IN = (_PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent) / "conf" / "jobs"


@dataclass
class Preset:
    #: The class path of the job's module.
    job: str
    description: str = ""
    inputs: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


def preset_files() -> list[Path]:
    """Return the project's own presets first, since they hide built-in ones of the same name."""
    folders = dict.fromkeys([Path("conf/jobs").resolve(), BUILT_IN])
    return [path for folder in folders for path in sorted(folder.glob("*.toml"))]


def load_preset(job: str, seen: tuple[Path, ...] = ()) -> Preset:
    """Follow a name through presets to a module. A class path is a preset that sets nothing."""
    files = preset_files()
    path = next((path for path in files if path.stem == job and path not in seen), None)
    if path is None:
        if "." in job:
            return Preset(job)
        names = [path.stem for path in files if path not in seen]
        origin = f"{seen[-1]}: no" if seen else "No"
        raise UsageError(
            f'{origin} job is called "{job}".{suggest(job, names)} '
            "Give a name that `analytics jobs` lists, or a module's class path, such as myjob.Longest."
        )
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    parent, description = values.pop("job", job), values.pop("description", "")
    inputs, params = values.pop("inputs", None), values.pop("params", {})
    problems = [] if isinstance(params, dict) else ["params: write a table, [params], with a line for each."]
    options = convert_options(values, problems)
    refuse_problems(str(path), problems)
    base = load_preset(str(parent), (*seen, path))
    return Preset(
        base.job,
        description or base.description,
        inputs or base.inputs,
        base.params | {name.replace("-", "_"): value for name, value in params.items()},
        layered(base.options, options),
    )


def layered(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Return the upper options over the lower. Wiring and Spark settings add up, and the later win."""
    added = {name: [*lower.get(name, ()), *upper.get(name, ())] for name in ("wiring", "conf")}
    return lower | upper | added

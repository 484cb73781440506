"""Packs the classes of a script, a notebook or a function's body, which executors cannot import."""

import inspect
from contextlib import suppress
from io import BytesIO
from typing import Any, get_type_hints

import cloudpickle

from analytics.errors import UsageError
from analytics.wiring.loader import class_path, is_importable, unimportable_in


def _resolve_annotations(method: Any) -> None:
    """An annotation in quotes names a global that would not travel with the method."""
    if any(isinstance(annotation, str) for annotation in method.__annotations__.values()):
        with suppress(NameError):
            method.__annotations__ = get_type_hints(method, include_extras=True)


class _ClassPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes every class that travels by its definition, so that workers can find each by its path."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.classes: dict[str, type] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type) and thing.__module__ != "builtins" and not is_importable(thing):
            self.classes[class_path(thing)] = thing
            for _, method in inspect.getmembers(thing, inspect.isfunction):
                _resolve_annotations(method)
        return super().reducer_override(thing)


def pack_classes(wiring: str) -> bytes:
    """Pickle the definitions of classes that no import reaches. No object of them is pickled."""
    named = unimportable_in(wiring)
    finder = _ClassPickler(BytesIO())
    try:
        finder.dump(named)
        return bytes(cloudpickle.dumps(finder.classes))
    except Exception as error:
        raise UsageError(
            f"{', '.join(cls.__name__ for cls in named.values())} is defined in a script or a function, and uses a "
            f"global that cannot be sent to executors ({error}). Inject that object, or move the job to a module."
        ) from error

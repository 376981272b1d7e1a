"""A Python value as a CodeValue. No library is imported here: one that the code has not imported has made no value."""

from __future__ import annotations

import base64
import contextlib
import importlib
import io
import json
import os
import site
import sys
from typing import Any, Callable

import bothy_wire as wire

TEXT_CHARS_MAX = 200_000
PICTURE_BYTES_MAX = 4 << 20
ROWS_MAX, COLUMNS_MAX, CELLS_MAX, CELL_CHARS_MAX = 1000, 100, 20_000, 200
VALUE_BYTES_MAX = 10 << 20
# Jupyter's, which libraries offer.
FORMS = {"html": "text/html", "markdown": "text/markdown", "latex": "text/latex", "svg": "image/svg+xml",
         "png": "image/png", "jpeg": "image/jpeg", "json": "application/json"}


def is_a(value: object, module: str, *kinds: str) -> bool:
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], kind) for kind in kinds))


def find_new_packages() -> None:
    """An earlier run may have installed some, and been the first to make their directory."""
    importlib.invalidate_caches()
    own = site.getusersitepackages()
    if site.ENABLE_USER_SITE and own not in sys.path and os.path.isdir(own):
        sys.path.insert(next((at for at, path in enumerate(sys.path) if path.endswith("-packages")), 1), own)


def catch_plots(show: Callable[..., None]) -> None:
    """Replaces pyplot.show once that is imported, so that it works whichever backend the code chooses."""
    class Finder:
        def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
            spec: Any = name == "matplotlib.pyplot" and importlib.machinery.PathFinder.find_spec(name, path)
            if not spec:
                return None
            load = spec.loader.exec_module

            def load_and_replace(module: Any) -> None:
                load(module)
                module.show = lambda *_, **__: show()
            spec.loader.exec_module = load_and_replace
            return spec

    import importlib.machinery
    os.environ.setdefault("MPLBACKEND", "agg")
    sys.meta_path.insert(0, Finder())


def take_figures() -> list[object]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if not pyplot or not hasattr(pyplot, "close"):
        return []
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    return figures


def draw(figure: Any) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)
    return picture.getvalue()


def tabulate(value: Any) -> wire.Json:
    frame = value.to_frame() if value.ndim == 1 else value
    part = frame.iloc[:min(ROWS_MAX, CELLS_MAX // max(min(frame.shape[1], COLUMNS_MAX), 1)), :COLUMNS_MAX]
    if any(part.index.names) or part.index.dtype.kind != "i":  # It is more than the rows' numbers.
        part = part.reset_index(allow_duplicates=True).iloc[:, :COLUMNS_MAX]
    columns = [wire.text(str(name), CELL_CHARS_MAX) for name in part.columns]
    rows = [{"cells": [wire.text(str(cell), CELL_CHARS_MAX) for cell in row]}
            for row in part.itertuples(index=False, name=None)]
    lists = {name: json.loads(part.iloc[:, at].to_json(orient="values", date_format="iso", default_handler=str))
             for at, name in enumerate(columns)}
    return {"table": {"columns": columns, "rows": rows, "rowCount": len(frame)}, "json": json.dumps(lists)}


def offered_forms(value: Any) -> dict[str, Any]:
    """A form that fails is left out, as in Jupyter."""
    found: dict[str, Any] = {}
    bundle: Any = {}
    with contextlib.suppress(Exception):
        bundle = value._repr_mimebundle_(include=None, exclude=None)
        bundle = dict(bundle[0] if isinstance(bundle, tuple) else bundle)
    for name, media_type in FORMS.items():
        with contextlib.suppress(Exception):
            form = bundle[media_type] if media_type in bundle else getattr(value, f"_repr_{name}_")()
            form = form[0] if isinstance(form, tuple) else form
            if name in ("png", "jpeg") and isinstance(form, (str, bytes)):
                found[name] = base64.b64decode(form) if isinstance(form, str) else form
            elif name == "json" and isinstance(form, (dict, list)):
                found[name] = json.dumps(form, allow_nan=False)
            elif isinstance(form, str):
                found[name] = wire.text(form, len(form))
    return found


def describe(value: Any) -> wire.Json:
    forms = {} if isinstance(value, type) else offered_forms(value)
    if is_a(value, "matplotlib.figure", "Figure"):
        forms = {"png": draw(value)}
    elif is_a(value, "pandas", "DataFrame", "Series"):
        forms.update(tabulate(value))
    elif isinstance(value, (dict, list)):
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            forms["json"] = json.dumps(value, allow_nan=False)
    described = {"text": wire.text(repr(value), TEXT_CHARS_MAX)}
    room = VALUE_BYTES_MAX - len(wire.line(described))
    for name, form in forms.items():
        size = len(form) * 4 // 3 if isinstance(form, bytes) else len(json.dumps(form))
        if size > min(room, PICTURE_BYTES_MAX * 4 // 3):
            print(f"bothy: the {name} of a value is too large to show; write it to a file", file=sys.stderr)
            continue
        described[name] = base64.b64encode(form).decode() if isinstance(form, bytes) else form
        room -= size
    return described

"""Writes docs/coverage.md: which of TensorFlow's public names exist in eagerflow.

Run it with `--record` where TensorFlow is installed to renew the list of names.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import inspect
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NAMES = Path(__file__).with_name("tensorflow_names.json")
PAGE = Path(__file__).parents[1] / "docs" / "coverage.md"
# Keras has its own page, and these are not the API of TensorFlow 2.
LEFT_OUT = {"compat", "keras", "losses", "metrics", "raw_ops"}
FROM_KERAS = {"initializers", "optimizers", "schedules"}  # eagerflow has its own of these.
INTRODUCTION = """\
# API coverage

Which public names of TensorFlow {version} exist in eagerflow, by namespace. A name that exists may
refuse some arguments; [the reference](reference.md) says what it takes. Keras, `compat` and
`raw_ops` are not counted.

`make docs` writes this page from the package and `tools/{names}`.
"""


def namespace(package: Any, path: str) -> Any:
    return functools.reduce(lambda at, name: getattr(at, name, None), path.split(".")[1:], package)


def names_under(module: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each namespace from this one down, with its public names."""
    members = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    inner = {name: value for name, value in members.items() if inspect.ismodule(value)}
    if names := [name for name in members if name not in inner]:
        yield path, " ".join(names)
    for name, value in inner.items():
        if name not in LEFT_OUT and (
            "_api" in Path(value.__file__ or "").parts or name in FROM_KERAS
        ):
            yield from names_under(value, f"{path}.{name}")


def record() -> None:
    tensorflow = importlib.import_module("tensorflow")
    names = dict(names_under(tensorflow, "tf"))
    NAMES.write_text(
        json.dumps({"version": tensorflow.__version__, "names": names}, indent=1) + "\n"
    )


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def page() -> str:
    package, recorded = importlib.import_module("eagerflow"), json.loads(NAMES.read_text())
    table, absent = ["| namespace | present | missing |", "|---|--:|---|"], []
    for path, text in recorded["names"].items():
        names, ours = text.split(), namespace(package, path)
        missing = [name for name in names if not hasattr(ours, name)]
        if missing == names:
            absent.append(path)
        else:
            count = f"{len(names) - len(missing)} of {len(names)}"
            table.append(f"| `{path}` | {count} | {listed(missing)} |")
    introduction = INTRODUCTION.format(version=recorded["version"], names=NAMES.name)
    sections = [
        "## Missing namespaces\n",
        textwrap.fill(listed(absent), 100),
        "\n## Missing names\n",
    ]
    return "\n".join([introduction, *sections, *table, ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="renew the list of names")
    if parser.parse_args().record:
        record()
    else:
        PAGE.write_text(page())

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
from pathlib import Path
from typing import Any

NAMES = Path(__file__).with_name("tensorflow_names.json")
PAGE = Path(__file__).parents[1] / "docs" / "coverage.md"
NAMESPACES = [
    "tf", "tf.autodiff", "tf.bitwise", "tf.debugging", "tf.dtypes", "tf.experimental.dlpack",
    "tf.image", "tf.initializers", "tf.linalg", "tf.lookup", "tf.math", "tf.nest", "tf.nn",
    "tf.quantization", "tf.ragged", "tf.random", "tf.signal", "tf.sparse", "tf.strings", "tf.test",
]  # fmt: skip
INTRODUCTION = """\
# API coverage

Which public names of TensorFlow {version} exist in eagerflow, by namespace. A name that exists may
refuse some arguments; its docstring and signature say what it takes. Submodules are not counted.

`make docs` writes this page from the package and `tools/{names}`.
"""


def namespace(package: Any, path: str) -> Any:
    return functools.reduce(lambda at, name: getattr(at, name, None), path.split(".")[1:], package)


def record() -> None:
    tensorflow = importlib.import_module("tensorflow")

    def public_names(module: Any) -> list[str]:
        names = [name for name in dir(module) if not name.startswith("_")]
        return [name for name in names if not inspect.ismodule(getattr(module, name))]

    names = {path: " ".join(public_names(namespace(tensorflow, path))) for path in NAMESPACES}
    NAMES.write_text(
        json.dumps({"version": tensorflow.__version__, "names": names}, indent=1) + "\n"
    )


def listed(label: str, names: list[str]) -> list[str]:
    text = f"**{label}:** {', '.join(f'`{name}`' for name in names)}"
    return [textwrap.fill(text, 100, break_long_words=False), ""] if names else []


def page() -> str:
    package, recorded = importlib.import_module("eagerflow"), json.loads(NAMES.read_text())
    table, sections = ["| namespace | present | missing |", "|---|--:|--:|"], []
    for path, names in recorded["names"].items():
        present = [name for name in names.split() if hasattr(namespace(package, path), name)]
        missing = [name for name in names.split() if name not in present]
        table.append(f"| [`{path}`](#{path.replace('.', '')}) | {len(present)} | {len(missing)} |")
        sections += [f"## {path}", "", *listed("Missing", missing), *listed("Present", present)]
    introduction = INTRODUCTION.format(version=recorded["version"], names=NAMES.name)
    return "\n".join([introduction, *table, "", *sections])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="renew the list of names")
    if parser.parse_args().record:
        record()
    else:
        PAGE.write_text(page())

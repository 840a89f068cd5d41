"""Times the scripts in examples/v1 as whole processes, here and on TensorFlow's `compat.v1`.

python -m benchmarks.v1_scripts MNIST_FOLDER [SCRIPT ...] [--steps N]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import ROOT, measure, print_table

FOLDER = ROOT / "examples" / "v1"
TUTORIALS = "tensorflow.examples.tutorials.mnist"


def run_on_tensorflow(arguments: list[str]) -> None:
    """Today's TensorFlow has no 1.x top level and no `input_data`, so this supplies both."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow

    from eagerflow.compat.v1.examples.tutorials import mnist

    v1 = tensorflow.compat.v1
    v1.disable_v2_behavior()
    vars(tensorflow).update({name: getattr(v1, name) for name in dir(v1) if name[0] != "_"})
    sys.modules[TUTORIALS], sys.argv = mnist, arguments
    runpy.run_path(arguments[0], run_name="__main__")


def work(engine: str, arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        try:
            if engine == "tensorflow":
                run_on_tensorflow(arguments)
            else:
                from eagerflow.__main__ import main

                main(["run", "--v1", *arguments])
        except SystemExit as stop:
            if stop.code:
                raise
    print("null")


def seconds(engine: str, arguments: list[str]) -> float:
    start = time.perf_counter()
    measure("benchmarks.v1_scripts", "--work", engine, *arguments, is_peer=engine != "eagerflow")
    return time.perf_counter() - start


def compare() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("scripts", nargs="*", default=sorted(p.stem for p in FOLDER.glob("*.py")))
    parser.add_argument("--steps", help="instead of each script's own number")
    options, rows = parser.parse_args(), []
    for name in options.scripts:
        arguments = [str(FOLDER / f"{name}.py")]
        if name != "word2vec":
            arguments.append(f"--data_dir={options.data_dir.resolve()}")
        if name == "perceptron":
            arguments.append("--epochs=5")
        elif options.steps:
            arguments.append(f"--steps={options.steps}")
        ours, theirs = seconds("eagerflow", arguments), seconds("tensorflow", arguments)
        rows.append([name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"])
        print(*rows[-1], file=sys.stderr)
    print_table(["script", "eagerflow, s", "TensorFlow, s", "ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(sys.argv[2], sys.argv[3:])
    else:
        compare()

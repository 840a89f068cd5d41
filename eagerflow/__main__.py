"""The `eagerflow` command."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from collections.abc import Sequence

from eagerflow import __version__
from eagerflow._src.compat.aliases import install_as_tensorflow


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line `argv`, by default this process's."""
    parser = argparse.ArgumentParser(prog="eagerflow")
    parser.add_argument("--version", action="version", version=f"eagerflow {__version__}")
    summary = "run a script with `import tensorflow` giving eagerflow"
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("--v1", action="store_true", help="give the script TensorFlow 1's API")
    run.add_argument("script", nargs=argparse.PARSER, metavar="script.py", help="and its arguments")
    options = parser.parse_args(argv)
    script = options.script[0]
    if not os.path.isfile(script):
        run.error(f"there is no file {script}")
    install_as_tensorflow(options.v1)
    sys.argv = options.script
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()

"""Writes the table of Unicode's scripts, with the numbers that ICU gives them.

    python -m tools.unicode_scripts

Run it with TensorFlow installed, which holds ICU.
"""

import sys
import textwrap
from pathlib import Path

import numpy as np
import tensorflow

TABLE = Path(__file__).parents[1] / "eagerflow/_src/ops/text/script_runs.py"
TEMPLATE = '''\
"""`length:script` for each run of code points, as `tools/unicode_scripts.py` writes it."""

RUNS = """
{}
"""
'''


def main():
    scripts = tensorflow.strings.unicode_script(np.arange(sys.maxunicode + 1)).numpy()
    starts = np.flatnonzero(np.diff(scripts, prepend=-1))
    runs = zip(np.diff(starts, append=len(scripts)), scripts[starts], strict=True)
    TABLE.write_text(TEMPLATE.format(textwrap.fill(" ".join(f"{n}:{s}" for n, s in runs), 100)))


if __name__ == "__main__":
    main()

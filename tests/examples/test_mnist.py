import gzip
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGES = "train-images-idx3-ubyte"


def train(*options):
    command = [sys.executable, EXAMPLES / "mnist.py", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("mode", ["eager", "function", "session"])
def test_each_mode_learns_the_sample(mode):
    done = train("--mode", mode, "--epochs", "4")
    assert float(re.findall(r"accuracy ([\d.]+)%", done.stdout)[-1]) > 85, done.stderr
    assert done.stderr == ""  # Progress bars are for terminals.


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLES / "mnist_sample", tmp_path / "data")


def test_unpacked_files_give_the_same_result(folder):
    for packed in folder.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    assert train("--epochs", "1", "--data", folder).stdout == train("--epochs", "1").stdout != ""


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda packed: packed[:5000], "truncated"),
        (lambda packed: gzip.decompress(packed)[:5000], "truncated"),
        (lambda packed: b"", "truncated"),
        (lambda packed: b"<html>Not found, sorry</html>", "not an IDX file"),
    ],
)
def test_a_bad_file_is_named(folder, damage, cause):
    path = folder / f"{IMAGES}.gz"
    path.write_bytes(damage(path.read_bytes()))
    done = train("--data", folder)
    assert done.returncode == 1
    assert re.fullmatch(f"error: .*{IMAGES}.gz .*{cause}.*\n", done.stderr)

"""What users get from the wheel: a library that trains, and that editors understand."""

import importlib
import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from eagerflow._src.namespaces import public_names

ROOT = Path(__file__).parents[2]
PROGRAM = """
from typing import assert_type

import eagerflow as tf
import eagerflow.compat.v1 as v1
from eagerflow import keras
from eagerflow.nn import relu

@tf.function
def scale(x: tf.Tensor, times: int = 2) -> tf.Tensor:
    return relu(x) * times

class Model(tf.Module):
    @tf.function(reduce_retracing=True)
    def pair(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return x, x

x = tf.constant(1.0)
assert_type(scale(x, times=3), tf.Tensor)
assert_type(scale.explain(x), str)
assert_type(Model().pair(x), tuple[tf.Tensor, tf.Tensor])
assert_type(v1.tanh(x), tf.Tensor)
print(tf.keras.layers.Dense, keras.saving.load_model, tf.losses.Huber, tf.raw_ops.TopKV2)
scale(x, "twice")  # wrong
scale(x, count=2)  # wrong
Model().pair()  # wrong
print(tf.no_such_name)  # wrong
print(tf.nn.no_such_name)  # wrong
print(tf.data.no_such_name)  # wrong
print(v1.no_such_name)  # wrong
print(v1.train.no_such_name)  # wrong
"""
CHECKERS = {
    "mypy": ["--strict", "--cache-dir=cache"],
    "pyright": ["--pythonpath", sys.executable],
}


def uses_of_every_name():
    for path in sorted((ROOT / "eagerflow").rglob("*.py")):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        if "._" not in name and (module := importlib.import_module(name)).__name__ == name:
            prefix = name.replace("eagerflow", "tf", 1)
            yield from (f"_ = {prefix}.{member}" for member in public_names(module))


@pytest.mark.parametrize("checker", CHECKERS)
def test_a_type_checker_finds_just_the_mistakes(checker, installed, tmp_path):
    lines = [*PROGRAM.splitlines(), "_: object", *uses_of_every_name()]
    (tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", checker, *CHECKERS[checker], "program.py"]
    done = subprocess.run(command, cwd=tmp_path, env=installed, capture_output=True, text=True)
    numbers = re.findall(r"program\.py:(\d+)(?::\d+ -|:) error", done.stdout)
    refused = {lines[int(number) - 1] for number in numbers}
    assert refused == {line for line in lines if line.endswith("# wrong")}, done.stdout


def completions(text, folder, environment):
    """What pyright's language server offers at the end of `text`."""
    command = [sys.executable, "-m", "pyright.langserver", "--stdio"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = environment | {"PATH": str(Path(sys.executable).parent)}
    numbers = itertools.count()
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as server:

        def send(method, params, **message):
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **message})
            server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
            server.stdin.flush()

        def ask(method, params):
            send(method, params, id=(number := next(numbers)))
            while True:
                length = int(server.stdout.readline().split(b":")[1])
                reply = json.loads(server.stdout.read(2 + length))
                if reply.get("id") == number and "method" not in reply:
                    return reply["result"]

        ask("initialize", {"processId": None, "rootUri": folder.as_uri(), "capabilities": {}})
        send("initialized", {})
        send("workspace/didChangeConfiguration", {"settings": {}})
        document = {"uri": (folder / "program.py").as_uri()}
        content = {"languageId": "python", "version": 1, "text": text}
        send("textDocument/didOpen", {"textDocument": document | content})
        end = {"line": text.count("\n"), "character": len(text.rpartition("\n")[2])}
        offered = ask("textDocument/completion", {"textDocument": document, "position": end})
        ask("shutdown", None)
        send("exit", None)
    return {item["label"] for item in offered["items"]}


def test_an_editor_completes_the_layers_of_keras(installed, tmp_path):
    offered = completions("import eagerflow as tf\ntf.keras.layers.", tmp_path, installed)
    assert {"Dense", "LSTM", "TextVectorization"} <= offered


def test_the_wheel_has_every_file_of_the_packages(installed):
    def files(root):
        found = [x for name in ("eagerflow", "keras_eagerflow") for x in (root / name).rglob("*")]
        return {x.relative_to(root) for x in found if x.is_file() and x.suffix != ".pyc"}

    assert files(ROOT) <= files(Path(installed["PYTHONPATH"]))

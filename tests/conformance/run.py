"""Check a package against results recorded from TensorFlow. See README.md."""

from __future__ import annotations

import argparse
import ast
import importlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from records import difference, encode

HERE = Path(__file__).resolve().parent
AREA_TIMEOUT_S = 600
Outcome = dict[str, Any]  # {"value": encoded result} or {"error": one line}


class PackageMissing(Exception):
    """The package under test cannot be imported."""


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def case_names(file: Path, substring: str = "") -> list[str]:
    """List a file's cases without importing it."""
    body = ast.parse(file.read_text(encoding="utf-8")).body
    functions = [node.name for node in body if isinstance(node, ast.FunctionDef)]
    names = [name.removeprefix("case_") for name in functions if name.startswith("case_")]
    if len(set(names)) != len(names):
        raise SystemExit(f"{file.name}: two cases have the same name")
    return [name for name in names if substring in name]


def work(package: str, file: str, report_path: str, *names: str) -> None:
    """Subprocess side: run the named cases, reporting each as soon as it ends."""
    area = Path(file).stem
    with open(report_path, "w", encoding="utf-8", buffering=1) as report:
        try:
            tf = importlib.import_module(package)
            if os.environ.get("EAGERFLOW_EMULATED_GPU"):
                sys.path.append(str(HERE.parents[1]))
                importlib.import_module("tests.cuda.emulation").install()
        except Exception as error:
            print(json.dumps([None, {"error": one_line(error)}]), file=report)
            return
        if area.startswith("v1_"):
            tf = importlib.import_module(f"{package}.compat.v1")
            tf.disable_v2_behavior()
        spec = importlib.util.spec_from_file_location(f"conformance_{area}", file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        scratch = Path.cwd()
        for name in names:
            (scratch / name).mkdir()
            os.chdir(scratch / name)
            try:
                if area.startswith("v1_"):
                    tf.reset_default_graph()
                outcome = {"value": encode(getattr(module, f"case_{name}")(tf))}
            except Exception as error:
                outcome = {"error": one_line(error)}
            print(json.dumps([name, outcome]), file=report)


def run_area(package: str, file: Path, names: list[str]) -> dict[str, Outcome]:
    """Run one area in a subprocess; the cases it never reports get an error."""
    with tempfile.TemporaryDirectory(prefix="conformance-") as scratch:
        env = dict(os.environ, TMPDIR=scratch, PYTHONDONTWRITEBYTECODE="1")
        if search_path := env.get("PYTHONPATH"):  # Must survive the change of directory.
            env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
        if package == "tensorflow":
            env.update(TF_CPP_MIN_LOG_LEVEL="2", KERAS_HOME=scratch)
            if file.stem.startswith("v1_"):
                env["TF_USE_LEGACY_KERAS"] = "1"
        report, log = Path(scratch, "report.jsonl"), Path(scratch, "output.log")
        report.touch()
        command = [
            sys.executable,
            str(HERE / "run.py"),
            "--worker",
            package,
            str(file),
            str(report),
        ]
        with log.open("wb") as output:
            try:
                status = subprocess.run(
                    command + names,
                    cwd=scratch,
                    env=env,
                    timeout=AREA_TIMEOUT_S,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                ).returncode
                last_words = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
                reason = f"area exited with status {status} {last_words[:200]}".strip()
            except subprocess.TimeoutExpired:
                reason = f"area timed out after {AREA_TIMEOUT_S} s"
        whole_lines = report.read_text(encoding="utf-8").split("\n")[:-1]
    outcomes = dict(map(json.loads, whole_lines))
    if None in outcomes:
        raise PackageMissing(outcomes[None]["error"])
    return {name: outcomes.get(name, {"error": reason}) for name in names}


def check_area(package: str, file: Path, names: list[str], record: bool) -> int:
    """Check or record one area, print its failures and return how many cases passed."""
    path = file.with_suffix(".json")
    expected = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    passed = 0
    for name, outcome in run_area(package, file, names).items():
        if "error" in outcome:
            problem = outcome["error"]
        elif record:
            expected[name], problem = outcome["value"], None
        elif name not in expected:
            problem = "no recorded result"
        else:
            problem = difference(expected[name], outcome["value"])
        if problem:
            print(f"FAIL {file.stem}.{name}: {problem}")
        else:
            passed += 1
    if record:
        lines = [
            f"{json.dumps(name)}:{json.dumps(expected[name], separators=(',', ':'))}"
            for name in case_names(file)
            if name in expected
        ]
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    print(f"{file.stem}: {passed}/{len(names)}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", choices=["eagerflow", "tensorflow"], default="eagerflow")
    parser.add_argument("--cases", type=Path, default=HERE / "cases", metavar="DIR")
    parser.add_argument("--record", action="store_true", help="write AREA.json instead of checking")
    parser.add_argument(
        "-k", default="", metavar="SUBSTRING", help="only cases with this in their name"
    )
    parser.add_argument("areas", nargs="*", metavar="AREA")
    args = parser.parse_intermixed_args()
    if args.record and args.package != "tensorflow":
        parser.error("expected values come from TensorFlow: --record needs --package tensorflow")

    files = {file.stem: file for file in sorted(args.cases.resolve().glob("*.py"))}
    if unknown := [area for area in args.areas if area not in files]:
        parser.error(f"no such area: {', '.join(unknown)} (there are: {', '.join(files)})")
    selected = {files[area]: case_names(files[area], args.k) for area in args.areas or files}
    total = sum(map(len, selected.values()))
    if not total:
        parser.error("no case selected")

    try:
        passed = sum(
            check_area(args.package, file, names, args.record)
            for file, names in selected.items()
            if names
        )
    except PackageMissing as error:
        print(f"cannot import {args.package}: {error}")
        passed = 0
    print(f"{passed} passed, {total - passed} failed")
    return int(passed < total)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        work(*sys.argv[2:])
    else:
        sys.exit(main())

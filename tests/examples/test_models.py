import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def last_numbers(name, *options):
    """The numbers on the last line that an example prints."""
    command = [sys.executable, EXAMPLES / f"{name}.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [float(n) for n in re.findall(r"-?\d[\d.e+-]*", done.stdout.splitlines()[-1])]


@pytest.mark.parametrize(
    ("name", "epochs", "accuracy"), [("cnn", 1, 88), ("rnn", 2, 75), ("logistic_regression", 3, 82)]
)
def test_a_classifier_learns_the_sample(name, epochs, accuracy):
    assert last_numbers(name, "--epochs", str(epochs))[-1] > accuracy


def test_linear_regression_finds_the_line():
    assert last_numbers("linear_regression")[:2] == pytest.approx([3, -2], abs=0.02)


def test_the_differential_equation_gives_the_sine():
    assert last_numbers("differential_equation")[-1] < 5e-3


def test_the_agent_learns_to_keep_the_pole_up():
    # Random moves last for about 22 steps.
    assert last_numbers("policy_gradient", "--updates", "10")[-1] > 50


def test_monte_carlo_finds_the_exact_posterior():
    mean_error, variance_percent = last_numbers("hmc", "--warm-up", "200", "--draws", "1000")
    assert mean_error < 0.02
    assert variance_percent < 15


def test_the_gpt_continues_a_repeating_text(tmp_path):
    (text := tmp_path / "text").write_text("2718281828459045 " * 100)
    options = "--steps", "200", "--width", "32", "--layers", "1", "--sample", "200"
    assert last_numbers("char_gpt", text, *options).count(2718281828459045) > 5

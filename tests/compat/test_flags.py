import sys

import pytest

from eagerflow.compat.v1 import flags


@pytest.fixture
def values(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["x.py", "--rate=0.5", "--late", "3", "--noloud", "file"])
    values = flags.FlagValues()
    flags.DEFINE_float("rate", 1, "How fast.", flag_values=values)
    flags.DEFINE_bool("loud", True, flag_values=values)
    return values


def test_a_flag_is_parsed_when_it_is_read_even_if_defined_late(values):
    assert (values.rate, values.loud) == (0.5, False)
    values.rate = 2.0
    flags.DEFINE_integer("late", 0, "", flag_values=values)
    assert values.flag_values_dict() == {"rate": 2.0, "loud": False, "late": 3}
    assert values._parse_flags() == ["x.py", "file"]


def test_a_script_can_add_settings_and_use_names_that_libraries_took(values):
    values.sizes = [1, 2]
    assert values.sizes == [1, 2]
    assert not hasattr(values, "missing")
    pytest.importorskip("absl.logging")
    flags.DEFINE_string("log_dir", "here", "")
    assert flags.FLAGS["log_dir"].value == "here"
    del flags.FLAGS.log_dir


def test_a_bad_or_missing_value_is_named(values):
    with pytest.raises(Exception, match="--rate=fast"):
        values(["x.py", "--rate=fast"])
    flags.DEFINE_string("path", None, "", values)
    flags.mark_flag_as_required("path", values)
    with pytest.raises(Exception, match="--path"):
        values(["x.py"])


def test_help_lists_the_flags(values, capsys):
    with pytest.raises(SystemExit):
        values(["x.py", "--help"])
    assert "How fast." in capsys.readouterr().out

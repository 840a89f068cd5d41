"""A slice of the measurements in `mutation.py`."""

from tests.testing import mutation
from tests.testing.faults import KINDS


def test_each_kind_of_fault_in_a_built_in_rule_is_found_and_named():
    rows = [row for row in mutation.ROWS if row.name in ("maximum", "atan2")]
    outcomes = mutation.outcomes(rows, lambda fault: fault.op.name in ("Maximum", "Atan2"))
    changing = [pair for pair in outcomes if pair[1] != "harmless"]
    assert {fault.kind for fault, _ in changing} == set(KINDS)
    assert [str(fault) for fault, outcome in changing if outcome != "named"] == []


def test_true_rules_raise_no_alarm():
    assert list(mutation.alarms(range(0, 2400, 80))) == []

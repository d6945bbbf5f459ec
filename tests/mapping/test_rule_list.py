"""Every rule shows its pattern, and every rule and constraint is tried on a small graph."""

from pathlib import Path

import pytest

from stagemap.mapping.matching import constraints
from stagemap.mapping.pipeline import LAST, PHASES
from stagemap.tools.tensorrt.dialect import DIALECT

RULES = {rule.name: rule for rules in (*PHASES.values(), LAST, *DIALECT.rules.values()) for rule in rules}
CONSTRAINTS = [each.__name__ for each in (*constraints._SHARED, *DIALECT.constraints)]
TESTS = "\n".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*/test_*.py"))


def test_every_rule_shows_its_pattern():
    """As `before   ->   after`, below the sentence that says what it does."""
    assert [name for name, rule in RULES.items() if "   ->   " not in (rule.propose.__doc__ or "")] == []


@pytest.mark.parametrize("names", [RULES, CONSTRAINTS], ids=["rules", "constraints"])
def test_each_is_named_in_a_test(names):
    """In the test's own name, or in what it expects of `why`, which spells a constraint with spaces."""
    spelt = TESTS.replace(" ", "_")
    assert [name for name in names if f'"{name}"' not in spelt and f"def test_{name}_" not in TESTS] == []

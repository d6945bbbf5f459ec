"""Accuracy may not fall below evaluation/gates.json. After a gain, run `python -m evaluation record`."""

import pytest

from evaluation import gates, published, scoring, suites


@pytest.mark.parametrize(
    ("run", "suite", "only"), gates.GATES, ids=[f"{run} {suite}" for run, suite, _ in gates.GATES]
)
def test_no_figure_has_become_worse(run, suite, only):
    figures = gates.measure(run, suite, only)
    if not figures and suite == "published":
        pytest.skip(f"needs engines that others published, with their models, in ${published.VARIABLE}")
    assert gates.losses(figures, gates.recorded()[f"{run} {suite}"]) == []


def test_links_that_claim_to_be_sure_stay_true_when_kernels_are_spelt_otherwise():
    altered = [gate for gate in gates.GATES if gate[0] in suites.ALTERED_RUNS]
    sure, false = scoring.sure_links([result for gate in altered for result in gates.results_of(*gate)])
    assert sure.whole > 10_000
    assert sure.value >= 0.8
    assert false.value <= 0.02


def test_guesses_are_not_called_matched():
    """Without Metadata, much of an INT8 engine can only be placed by its neighbours."""
    claims = [claim for result in scoring.score("tensorrt-blind", "small") for claim in result.claims]
    assert sum(claim.confidence == "inferred" for claim in claims) > len(claims) / 10


def test_a_loss_in_either_direction_is_noticed():
    before = {"right": 90.0, "wrong": 2.0, "placed": 99.0}
    assert gates.losses({"right": 95.0, "wrong": 0.0, "placed": 98.9}, before) == []
    assert len(gates.losses({"right": 89.0, "wrong": 3.0}, before)) == 3

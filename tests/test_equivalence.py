"""Equivalent inputs give equivalent results, in every step of an analysis."""

import numpy as np
import pytest
from equivalence.pairs import PAIRS, PLAIN
from equivalence.steps import STEPS

import bayesreg as br

# The suite makes about 3,000 comparisons, so one in 500 sets of seeds fails by chance.
MAX_STANDARD_ERRORS = 5

CELLS = [
    pytest.param(pair, step, id=f"{pair_name}-{step_name}", marks=[pytest.mark.slow] * pair.is_slow)
    for pair_name, pair in PAIRS.items()
    for step_name, step in STEPS.items()
    if step_name not in pair.exclusions
]


@pytest.mark.parametrize(("pair", "step"), CELLS)
def test_a_step_agrees_on_both_sides_of_a_pair(pair, step):
    actual, expected = list(step(pair.request)), list(step(pair.reference))
    assert actual
    for (label, first), (_, second) in zip(actual, expected, strict=True):
        assert np.shape(first.value) == np.shape(second.value), label
        distance = np.abs(first.value - second.value) / np.hypot(first.error, second.error)
        assert np.all(distance <= MAX_STANDARD_ERRORS), f"{label}: {first} against {second}"


def test_every_exclusion_names_a_step():
    assert {name for pair in PAIRS.values() for name in pair.exclusions} <= STEPS.keys()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Intercept > 0.1", {"class_": "b"}),
        ("fb - fc > x", {"class_": "b"}),
        ("Intercept > 0.5", {"class_": "sd", "group": "g"}),
        ("sigma > 2 * sd_g__Intercept", {"class_": None}),
        ("Intercept > b_Intercept + 0.2", {"class_": None}),
    ],
)
def test_a_table_of_draws_gives_the_result_of_its_fit(text, options):
    columns = ["Estimate", "Est.Error", "CI.Lower", "CI.Upper", "Post.Prob"]
    actual, expected = (
        br.hypothesis(source, text, **options).hypothesis[columns]
        for source in (PLAIN.fit.as_draws_df(), PLAIN.fit)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-12)

"""The columns of smooths against those recorded from brms."""

import json
import tracemalloc

import msgspec
import numpy as np
import pandas as pd
import pytest
from support import ROOT, underlined

from bayesreg.design.smooths import Spline, identifiable, learn_splines, smooth_variables
from bayesreg.design.table import Table
from bayesreg.errors import DataError, FormulaError
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Chain
from bayesreg.sampling.threads import one_blas_thread

RECORDED = json.loads((ROOT / "tests/recorded/splines.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """On busy cores, BLAS's threads make these small products several times slower."""
    with one_blas_thread():
        yield


def ordered_too(frame):
    return frame.assign(o=pd.Categorical(frame.g, ["d-e", "a", "b c"], ordered=True))


def made(rows=60):
    """The data of record_splines.R."""
    i = np.arange(1, rows + 1)
    spread = {root: i * np.sqrt(root) % 1 for root in (2, 3, 5, 7, 11)}
    columns = {
        "x": 1 + 4 * spread[2] ** 2,
        "z": np.tan(2 * spread[3] - 0.8),
        "w": -np.log(spread[5]),
        "u": np.cos(i**2),
        "v": spread[7],
        "year": 1950 + i % 23 * 3,
        "ten": (i % 10) ** 1.5,
        "two": 2,
        "g": np.array(["a", "b c", "d-e"])[i % 3],
        "l": spread[11] > 0.4,
    }
    return ordered_too(pd.DataFrame(columns))


def learned(text, frame=None, knots=None):
    table, node = Table(made() if frame is None else frame, {}, training=True), parse(text)
    calls = node.operands if isinstance(node, Chain) else [node]
    splines = [each for call in calls for each in learn_splines(call, table, knots=knots)]
    return identifiable(splines, table), table


def columns(splines, table):
    found = [spline.columns(table) for spline in splines]
    return np.hstack([fixed for fixed, _ in found]), [z for _, blocks in found for z in blocks]


def probed(case):
    """The saved splines, with Xs, each Z Z' and each Z's sum of squares as they were recorded."""
    splines, table = learned(case["term"], made(case["rows"]), case["knots"])
    splines = msgspec.json.decode(msgspec.json.encode(splines), type=list[Spline])
    new = Table(ordered_too(pd.DataFrame(RECORDED["newdata"])), table.learned, training=False)
    (fixed, blocks), (new_fixed, new_blocks) = columns(splines, table), columns(splines, new)
    probes = np.sin(np.outer(np.arange(1, 5), np.arange(1, table.size + 1) ** 2 / 7) + 1)
    stacked = [np.vstack([probes @ z, more]) for z, more in zip(blocks, new_blocks, strict=True)]
    assert [z.shape[1] for z in blocks] == case["widths"]
    return (
        splines,
        np.vstack([probes @ fixed, new_fixed]),
        [(z @ z.T)[np.triu_indices(len(z))] for z in stacked],
        [np.sum(z**2) for z in blocks],
    )


def assert_close(found, expected, tolerance=1e-7):
    size = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * size)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["term"])
def test_names_and_columns_are_those_of_brms_even_beyond_the_data(case):
    splines, fixed, products, squares = probed(case)
    assert {spline.call for spline in splines} == set(case["calls"])
    assert [spline.label for spline in splines] == case["labels"]
    assert [name for spline in splines for name in spline.fixed_names] == case["names"]
    assert [width for spline in splines for width in spline.widths] == case["widths"]
    np.testing.assert_allclose(squares, case["squares"], rtol=1e-7)
    for found, expected in zip(products, case["products"], strict=True):
        assert_close(found, expected)
    expected = np.reshape(case["Xs"], (-1, len(fixed))).T
    if case["fixed"] == "exactly":
        assert_close(fixed, expected)
    elif case["fixed"] == "up to sign":
        assert_close(fixed @ fixed.T, expected @ expected.T)
        assert_close(np.sort(np.abs(fixed)), np.sort(np.abs(expected)))
    else:
        assert_close(fixed @ np.linalg.lstsq(fixed, expected)[0], expected)


def sum_of_squares(text, frame):
    return np.sum(columns(*learned(text, frame))[1][0] ** 2)


@pytest.mark.parametrize(("covariates", "expected"), RECORDED["sampled"].items())
def test_a_sample_of_knots_gives_a_scale_among_those_of_brms(covariates, expected):
    assert min(expected) < sum_of_squares(f"s({covariates})", made(6000)) < max(expected)


def test_evenly_spaced_values_always_get_the_same_of_the_two_scales_of_brms():
    frame = made()
    found = [
        sum_of_squares("s(year)", frame.assign(year=frame.year * (1 + j * 1e-15)))
        for j in range(10)
    ]
    assert any(np.allclose(found, each, rtol=1e-7) for each in RECORDED["nudged"])


@pytest.mark.parametrize("text", ["s(x)", "s(x, bs = 'cr')", "s(x, z)", "t2(x, z)"])
def test_the_order_of_rows_changes_no_column(text):
    forwards, table = learned(text)
    backwards, _ = learned(text, made()[::-1])
    found, expected = columns(backwards, table), columns(forwards, table)
    assert_close(np.hstack([found[0], *found[1]]), np.hstack([expected[0], *expected[1]]))


@pytest.mark.parametrize(
    ("text", "follows"), [("s(x, bs = 'cr')", "x"), ("s(x, z)", "xz"), ("t2(x, z)", "zx")]
)
def test_free_columns_rise_with_their_covariates(text, follows):
    splines, table = learned(text)
    for column, name in zip(columns(splines, table)[0].T, follows, strict=False):
        assert np.corrcoef(column, table.rows[name])[0, 1] > 0.99


def test_memory_does_not_grow_with_rows_times_knots():
    frame = made(20_000)
    tracemalloc.start()
    columns(*learned("s(x)", frame))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_new_rows_may_lack_levels_but_not_add_them():
    splines, table = learned("t2(x, z, by = g)")
    one = Table(made()[:1], table.learned, training=False)
    assert [spline.columns(one)[0].any() for spline in splines] == [False, True, False]
    with pytest.raises(DataError, match="not fitted to"):
        splines[0].columns(Table(made().assign(g="new"), table.learned, training=False))


def test_a_first_level_at_the_mean_still_gives_finite_columns():
    frame = pd.DataFrame({"x": np.arange(11.0), "g": [*"bbbbbabbbbb"]})
    fixed, _ = columns(*learned("s(x, by = g, k = 5)", frame))
    assert 0.01 < np.abs(fixed).max() < 100


def test_variables_are_the_covariates_and_then_by():
    found = smooth_variables(parse("t2(log(x), by = g, z, k = c(4, 5))"))
    assert list(map(deparse, found)) == ["log(x)", "z", "g"]


@pytest.mark.parametrize(
    ("text", "kind", "message", "marked"),
    [
        ("te(x, z)", FormulaError, r"te\(\) is not supported", "te(x, z)"),
        ("ti(x, z)", FormulaError, r"ti\(\) is not supported", "ti(x, z)"),
        *(
            (f"s(x, {name} = 1)", FormulaError, f"{name} is not supported", "1")
            for name in ("fx", "id", "sp", "xt", "pc", "full")
        ),
        *(
            (f"s(g, bs = '{name}')", FormulaError, f"'{name}' is not supported", f"'{name}'")
            for name in ("re", "fs", "ps")
        ),
        ("s(k = 4)", FormulaError, "needs a covariate", "s(k = 4)"),
        ("s(x, x)", FormulaError, "twice", "x"),
        ("s(x + z)", FormulaError, "commas", "x + z"),
        ("s(x, 5)", FormulaError, "must depend on a column", "5"),
        ("s(x, z, bs = 'cr')", FormulaError, "one covariate", "'cr'"),
        ("s(x, bs = 'cr', m = 1)", FormulaError, "no effect", "1"),
        ("s(x, z, m = 1)", FormulaError, "from 2 to", "1"),
        ("s(x, k = 2)", FormulaError, "from 3 to", "2"),
        ("s(x, k = 4.5)", FormulaError, "whole number", "4.5"),
        ("s(x, k = 'a')", FormulaError, "numbers for k", "'a'"),
        ("s(x, k = z)", FormulaError, "the name 'z'", "z"),
        ("t2(x, z, k = c(3, 4, 5))", FormulaError, "one for each", "c(3, 4, 5)"),
        ("t2(x, z, k = 200)", FormulaError, "40,000 columns", "t2(x, z, k = 200)"),
        ("s(g)", DataError, "by = g", "g"),
        ("s(l)", DataError, "by = l", "l"),
        ("s(ten, k = 11)", DataError, "10 distinct values", "s(ten, k = 11)"),
        ("t2(x, two)", DataError, "too few for k = 5", "t2(x, two)"),
        ("s(x, two)", DataError, "constant or collinear", "s(x, two)"),
        ("s(x, I(2 * x))", DataError, "constant or collinear", "s(x, I(2 * x))"),
        ("s(I(x * 1e120))", DataError, "Rescale", "s(I(x * 1e120))"),
        ("t2(I(x * 1e-120), z)", DataError, "Rescale", "t2(I(x * 1e-120), z)"),
        ("s(x, by = I(0 * u))", DataError, "is zero", "I(0 * u)"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(text, kind, message, marked):
    with pytest.raises(kind, match=message) as error:
        learned(text)
    assert underlined(error) == marked


@pytest.mark.parametrize(
    ("text", "knots", "message"),
    [
        ("s(x, bs = 'cr')", {"x": [1, 5]}, "k = 10 different knots"),
        ("s(x, bs = 'cc', k = 4)", {"x": [1, 2, 2, 5]}, "two ends"),
        ("s(x)", {"x": [1, 2, 3]}, "3 distinct knots"),
        ("s(x, z)", {"x": [1, 2, 3]}, "equally many"),
        ("s(x)", {"x": [1, np.nan]}, "finite numbers"),
    ],
)
def test_unusable_knots_are_refused(text, knots, message):
    with pytest.raises(DataError, match=message):
        learned(text, knots=knots)


def test_smooths_of_one_name_are_refused():
    with pytest.raises(FormulaError, match="both be named 'sx'"):
        learned("s(x) + s(x, k = 5)")

"""The compiler of kernels: its elementary functions, its loops, and the rows that they run over."""

import platform
import re

import mpmath
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from numba import njit
from scipy import special, stats
from support import multilevel

from bayesreg.loops import vector_math
from bayesreg.model.kernel_graph import KernelGraph, kernel_graph
from bayesreg.model.layout import Layout
from bayesreg.model.reduction import reduced
from bayesreg.model.rows import Rows, triangles
from bayesreg.sampling.compiler import compile_into
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.specification.building import specify

GENERATOR = np.random.default_rng(1)
SIZES = np.r_[
    2.0 ** GENERATOR.uniform(-1074, 1023.9, 400), 2.0 ** GENERATOR.uniform(-6, 9.55, 1200)
]
EDGES = np.array(
    [0, -0.0, 1, -1, 2, 10, 709.78, 709.79, -745.1, -745.2, 5e-324, np.inf, -np.inf, np.nan]
)


def over(function, values):
    return njit(lambda x: np.array([function(each) for each in x]))(values)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_elementary_functions_over_all_floats(name):
    values = np.r_[SIZES, -SIZES, 1 + SIZES / 999, SIZES / 999 - 1, EDGES]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    np.testing.assert_allclose(over(getattr(vector_math, name), values), expected, 1e-15, 5e-324)


@pytest.mark.parametrize(
    ("name", "exact"), [("gammaln", mpmath.loggamma), ("digamma", mpmath.digamma)]
)
def test_gamma_functions_against_mpmath(name, exact):
    values = SIZES[(SIZES > 1e-300) & (SIZES < 1e300)][::4]
    function = getattr(vector_math, name)
    np.testing.assert_allclose(
        over(function, values), [float(exact(x)) for x in values], 2e-15, 1e-14
    )
    edges = np.array([0, np.inf, np.nan])
    np.testing.assert_equal(over(function, edges), getattr(special, name)(edges))


@pytest.mark.filterwarnings("ignore:PyTensor could not link")
def test_loops_give_what_pytensor_gives(tmp_path):
    """With broadcasting, partial sums, indexing, constants, and operations left to PyTensor."""
    graph = KernelGraph()
    matrix, y, cells = graph.symbol("matrix", 2), graph.symbol("y", 1), graph.indices("cells")
    graph.long.append(y)
    mean = graph.position @ matrix + graph.position[cells] * graph.position[-2]
    table = pt.softplus(mean[:, None] * graph.position[None, :])
    graph.outputs["sums"] = pt.cumsum(table.sum(axis=0))
    each = pt.where(y > 1, pt.gammaln(y) * pt.sigmoid(mean), pt.log1mexp(-table.max(axis=1)))
    graph.density = (each * pt.arctan(table.sum(axis=1))).sum() + pt.log(
        graph.outputs["sums"]
    ).sum()
    results = [graph.density, pytensor.grad(graph.density, graph.position), graph.outputs["sums"]]
    theirs = pytensor.function([graph.position, matrix, y, cells], results, mode="FAST_COMPILE")
    compile_into(tmp_path, graph)
    for rows in (2, 37, 2500):
        inputs = {
            "matrix": GENERATOR.normal(size=(3, rows)),
            "y": GENERATOR.gamma(2, size=rows),
            "cells": GENERATOR.integers(-3, 3, size=rows),
        }
        bound, positions = (
            BoundKernel(Kernel(tmp_path), inputs, {"sums": 3}),
            GENERATOR.normal(size=(4, 3)),
        )
        densities, gradients, outputs = bound.at_each(positions)
        for found in zip(positions, densities, gradients, outputs["sums"], strict=True):
            for one, other in zip(found[1:], theirs(found[0], *inputs.values()), strict=True):
                np.testing.assert_allclose(one, other, 1e-11)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
def test_the_loop_over_rows_uses_vector_instructions(tmp_path):
    """If it does not, nothing fails, but a gradient takes four times as long."""
    model, table = specify("ended ~ x + (1 | g)", multilevel(), "bernoulli")
    module = compile_into(tmp_path, kernel_graph(Layout(model, Rows.of(model, table)).structure))
    blocks = re.split(r"\n[\w.]+:", module.log_density.inspect_llvm())
    # exp begins by comparing with -746, and only the loop over rows has one.
    assert any(re.search(r"fcmp [\w ]+<\d+ x double>.*-7\.46\d*e\+02", block) for block in blocks)


def layout_of(formula, data, family=None):
    model, table = specify(formula, data, family)
    rows = Rows.of(model, table)
    return model, rows, reduced(model, rows, triangles(model, rows))


def predictor(model, rows, seed):
    generator, total = np.random.default_rng(seed), 0
    for term, arrays in zip(model.terms, rows.arrays, strict=True):
        if "level" in arrays:
            effects = generator.normal(size=(len(term.levels), len(term.parameters)))
            total += (effects[arrays["level"]] * arrays["Z"]).sum(axis=1)
        elif "X" in arrays:
            total += arrays["X"] @ generator.normal(size=len(term.parameters)) + arrays["offset"]
    return total


@pytest.mark.parametrize(
    ("formula", "most"),
    [
        ("y ~ x + offset(w) + (1 | g)", 10 + 4),
        ("y ~ 0 + (x + I(2 * x) + ended | g)", 30 + 2),
        ("y ~ x * z + (z | g) + (1 | h)", 80 + 6),
        ("y ~ x + (1 | g / h)", 40 + 4),
    ],
)
def test_normal_rows_are_rotated_into_a_few_with_the_same_likelihood(formula, most):
    model, rows, few = layout_of(formula, multilevel(each=40))
    assert len(few.observed[0]["y"]) <= most
    for seed in range(3):
        each = stats.norm.logpdf(few.observed[0]["y"], predictor(model, few, seed), 1.7)
        expected = stats.norm.logpdf(rows.observed[0]["y"], predictor(model, rows, seed), 1.7).sum()
        assert few.observed[0]["weights"] @ each == pytest.approx(expected, rel=1e-12)


def test_identical_rows_are_merged_with_their_weights():
    data = pd.concat([multilevel()] * 3).assign(w=GENERATOR.uniform(size=240))
    model, rows, few = layout_of("rank | weights(w) ~ ended + (1 | h)", data, "poisson")
    assert len(few.observed[0]["y"]) == len(data.drop_duplicates(["rank", "ended", "h"]))
    totals = [
        x.observed[0]["weights"]
        @ stats.poisson.logpmf(x.observed[0]["y"], np.exp(predictor(model, x, 1)))
        for x in (rows, few)
    ]
    assert totals[1] == pytest.approx(totals[0], rel=1e-12)

"""The cases that `recorded/record_extended.R` records from brms, as bayesreg takes them."""

import json
from functools import cache

import numpy as np
import pandas as pd
from support import ROOT

import bayesreg as br
from bayesreg import terms
from bayesreg.model.prior_sampling import State
from bayesreg.sampling.diagnostics import diagnose
from bayesreg.sampling.draws import Draws
from bayesreg.sampling.settings import Settings
from bayesreg.specification.building import specify

FOLDER = ROOT / "tests/recorded/extended"
_SHARED = json.loads((FOLDER / "data.json").read_text())
DATA, NEW = (pd.DataFrame(_SHARED[name]) for name in ("data", "new"))
LEVELS = sorted(DATA.g.unique())
DATA2 = {"A": pd.DataFrame(_SHARED["A"], LEVELS, LEVELS)}
CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(FOLDER.glob("*.json"))
    if path.stem != "data"
}


def formula_of(name):
    def one(own):
        family = br.mixture(*own["family"]) if own["family"][1:] else own["family"][0]
        parts = [*own["parts"], *map(br.nlf, own.get("nlf", []))]
        return br.bf(own["main"], *parts, family=family, nl=own.get("nl", False))

    each = list(map(one, CASES[name]["formulas"]))
    return br.mvbf(*each, rescor=CASES[name]["rescor"]) if each[1:] else each[0]


def priors_of(name):
    rows = (
        {"class_" if x == "class" else x: y for x, y in row.items()}
        for row in CASES[name]["priors"]
    )
    return [br.set_prior(**row) for row in rows]


def fitted(name, **options):
    return br.brm(formula_of(name), DATA, prior=priors_of(name), data2=DATA2, **options)


@cache
def planted(name):
    """A fit whose two draws are both the one that brms recorded. Nothing is compiled."""
    return planted_at(CASES[name]["draw"], formula_of(name), priors_of(name))


def planted_at(draw, formula, priors=None):
    """With these values by brms's names. It also gives them as a state."""
    model, table = specify(formula, DATA, None, priors, DATA2)
    values = np.array([draw.get(key.label, np.nan) for key in model.parameters])
    values = np.where(model.joint_prior.fixed, model.joint_prior.constants, values)
    for term in model.terms:
        own = model.positions(term.parameters)
        values[own] = _with_hidden(model, term, values, draw)
    factors, effects = [], []
    for group in model.groups:
        reported = {x.name: np.array([draw[label] for label in x.labels]) for x in group.variables}
        factors.append(np.linalg.cholesky(group.correlation_matrices(reported)))
        effects.append(reported[group.variable("r")].reshape(-1, len(group.levels)))

    def twice(x):
        return np.broadcast_to(x, (1, 2, *x.shape))

    state = State(twice(values), list(map(twice, factors)), list(map(twice, effects)))
    statistics = dict.fromkeys(["lp", "lprior"], np.zeros((1, 2)))
    draws = Draws(state.reported(model), {}, statistics)
    settings = Settings("only", 1, 3, 1, 1, 1, "random", 0.8, 10, "pymc")
    return br.Fit(
        model, settings, table.rows, draws, diagnose(draws.labelled(model)), [], {}
    ), state


def _with_hidden(model, term, values, draw):
    """The term's parameters, with those worked out that brms reports in another form."""
    own = values[model.positions(term.parameters)]
    reported = [np.array([draw.get(label, np.nan) for label in x.labels]) for x in term.variables]
    if isinstance(term, terms.Simplex):
        return np.concatenate(reported)
    if isinstance(term, terms.PartialCorrelations):
        size = len(term.names)
        below, matrix = np.tri(size, k=-1, dtype=bool), np.eye(size)
        matrix[below] = reported[0]
        factor = np.linalg.cholesky(matrix)
        left = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1)[:, ::-1])
        return (factor[below] / left[below] + 1) / 2
    if isinstance(term, terms.ApproximateProcess | terms.ExactProcess):
        prior = term.prior_of_scaled(model.given(term, values))
        return np.r_[own[: -len(term.scaled)], prior.at(reported[-1])]
    if isinstance(term, terms.Imputed) and term.scale == "log":
        return np.log(reported[0])
    if isinstance(term, terms.Shrinkage):
        first, second, sds = reported
        if term.name == "R2D2":
            return np.r_[first, sds**2]
        return np.r_[first, second, sds / np.sqrt(1 - sds**2 / (4 * second)) / first]
    return own

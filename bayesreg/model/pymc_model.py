"""The model as an ordinary PyMC model, in brms's parameters and with no change of coordinates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from math import isfinite
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, ordered

from bayesreg.design.table import Table
from bayesreg.families import symbolic
from bayesreg.model import likelihood
from bayesreg.model.pieces import Data, Piece
from bayesreg.model.pointwise import Pointwise
from bayesreg.model.rows import Rows
from bayesreg.model.structure import Observation, kernel_arrays, kernel_order, observation_of
from bayesreg.priors.density import CONSTANT, FLAT, GIVEN, Density
from bayesreg.priors.distributions import DISTRIBUTIONS
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.keys import Key
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group
from bayesreg.terms.base import Given, Term, Variable, add_to
from bayesreg.terms.latent import Latent

# The distributions that PyMC has a half of, each with the argument that is then zero.
_HALVED_AT = {"Normal": "mu", "StudentT": "mu", "Cauchy": "alpha"}


def random_variable(name: str, density: Density, **options: Any) -> Any:
    """A variable with this prior, in the model of the current context."""
    lower, upper = (bound if isfinite(bound) else None for bound in (density.lower, density.upper))
    shape = options.get("shape", ())
    if density.name == CONSTANT:
        value = pt.as_tensor(np.full(shape, density.arguments[0]))
        return pm.Deterministic(name, value, dims=options.get("dims"))
    if density.name == FLAT:
        if upper is None and lower in (None, 0):
            return (pm.Flat if lower is None else pm.HalfFlat)(name, **options)
        inside = np.full(shape, np.clip(0, density.lower + 1, density.upper - 1))
        return pm.Flat(name, default_transform=Interval(lower, upper), initval=inside, **options)
    row = DISTRIBUTIONS[density.name]
    counterpart, arguments = row.pymc(*map(np.float64, density.arguments))
    if (density.lower, density.upper) == row.support(*density.arguments):
        return getattr(pm, counterpart)(name, **arguments, **options)
    if (lower, upper, arguments.get(_HALVED_AT.get(counterpart, ""))) == (0, None, 0):
        del arguments[_HALVED_AT[counterpart]]
        return getattr(pm, f"Half{counterpart}")(name, **arguments, **options)
    # PyMC's own starting point can lie on a bound.
    median = np.full(shape, JointPrior([density]).quantile(np.array([0.5]))[0])
    whole = symbolic.distribution((counterpart, arguments))
    return pm.Truncated(name, whole, lower=lower, upper=upper, initval=median, **options)


def pymc_model(model: Specification, table: Table, observed: bool) -> Any:
    rows = Rows.of(model, table)
    coords = {dim: at for variable in model.variables for dim, at in variable.coordinates.items()}
    with pm.Model(coords=coords | {"row": np.arange(table.size)}) as result:
        values, order = _Values(model), kernel_order(model)

        def given(j: int) -> Given:
            term = model.terms[j]
            arrays = {
                name: pt.as_tensor(x) for name, x in kernel_arrays(term, rows.arrays[j]).items()
            }
            return Given(
                {role: values[keys] for role, keys in term.uses.items()}, arrays, term.form, pt
            )

        for j in (j for j in order if model.terms[j].scaled):
            standard = pm.Normal(f"standard_{j}", shape=len(model.terms[j].scaled))
            values.set(model.terms[j].scaled, model.terms[j].prior_of_scaled(given(j)).at(standard))
        totals: dict[str, Any] = {}
        for j in order:
            term, p = model.terms[j], given(j)
            reported = term.report(p)
            if isinstance(term, Group):
                reported |= _group(term, p.values["own"], model)
                for slot in term.slots:
                    cells = term.cells(rows.arrays[j], term.positions(slot))
                    totals[slot] += term.total(reported[term.variable("r")].T.ravel(), *cells)
            else:
                add_to(totals, term, p)
            if isinstance(term, Latent) and term.scaled:
                pm.Potential(f"measurement_{j}", term.log_density(p))
            for variable in term.variables:
                if variable.name not in result.named_vars:
                    pm.Deterministic(
                        variable.name, reported[variable.name], dims=[*variable.coordinates] or None
                    )
        _responses(model, table, rows, totals, observed)
    return result


class _Values:
    """The model's random variables, by the keys of the parameters in them."""

    def __init__(self, model: Specification) -> None:
        self._places: dict[Key, tuple[Any, int]] = {}
        whole = {variable.keys: variable for variable in model.variables}
        for number, run in enumerate(model.sequences):
            keys = tuple(model.parameters[j] for j in run)
            own = whole.get(keys) or Variable(f"ordered_Intercept{number}", "", [], {})
            self.set(keys, ordered_thresholds(own.name, model.joint_prior[run], [*own.coordinates]))
        for number, term in enumerate(model.terms):
            self._add(term, number, model)

    def _add(self, term: Term, number: int, model: Specification) -> None:
        """One random variable for each class and prior."""
        groups: dict[tuple[str, Density], list[Key]] = defaultdict(list)
        densities = model.joint_prior[model.positions(term.parameters)].densities
        for key, density in zip(term.parameters, densities, strict=True):
            if key not in self._places:
                groups[key.class_, density].append(key)
        whole = {variable.keys: variable for variable in term.variables}
        for part, ((class_, density), keys) in enumerate(groups.items()):
            variable, size = whole.get(tuple(keys)), len(keys)
            if density.name == GIVEN:
                own = pt.zeros(size)
            elif variable is None:
                names = (each.name for each in term.variables if each.class_ == class_)
                own = random_variable(
                    f"{next(names, f'{class_}{number}')}_part{part}", density, shape=size
                )
            elif variable.coordinates:
                own = random_variable(
                    variable.name, density, shape=size, dims=[*variable.coordinates]
                )
            else:
                own = random_variable(variable.name, density)[None]
            self.set(keys, own)

    def set(self, keys: Sequence[Key], vector: Any) -> None:
        self._places |= {key: (vector, j) for j, key in enumerate(keys)}

    def __getitem__(self, keys: Sequence[Key]) -> Any:
        runs = groupby(map(self._places.__getitem__, keys), lambda place: place[0])
        parts = [vector[np.array([j for _, j in run])] for vector, run in runs]
        return pt.concatenate(parts) if parts else pt.zeros(0)


def ordered_thresholds(name: str, prior: JointPrior, dims: list[str]) -> Any:
    start = np.linspace(-1, 1, len(prior.densities))
    options = {"shape": len(start), "dims": dims or None, "initval": start, "transform": ordered}
    # Not one of PyMC's distributions, whose forward draws would silently be out of order.
    thresholds = pm.Flat(name, **options)
    for j, density in enumerate(prior.densities):
        if density.name != FLAT:
            counterpart = DISTRIBUTIONS[density.name].pymc(*map(np.float64, density.arguments))
            pm.Potential(f"{name}_prior{j}", symbolic.logp(counterpart, thresholds[j]))
    return thresholds


def _group(term: Group, sds: Any, model: Specification) -> dict[str, Any]:
    """In the non-centred form."""
    size, factor = len(term.parameters), pt.eye(len(term.parameters))
    blocks = np.array([-1 if part.block is None else part.block for part in term.part_of])
    for block in np.unique(blocks[blocks >= 0]):
        if len(members := np.flatnonzero(blocks == block)) > 1:
            own = pm.LKJCorr(
                f"{term.variable('L')}_{block}", n=len(members), eta=model.correlations(term).eta
            )
            factor = factor[np.ix_(members, members)].set(own)
    standard = pm.Normal(term.variable("z"), shape=(size, len(term.levels)))
    return term.report_correlations(factor) | {
        term.variable("r"): term.related(sds[:, None] * (factor @ standard))
    }


def _responses(
    model: Specification, table: Table, rows: Rows, totals: dict[str, Any], observed: bool
) -> None:
    """A response is an observed variable where that is possible, and otherwise a potential."""
    observations = [observation_of(model, outcome) for outcome in model.outcomes]
    pieces = [
        [replace(x, data={name: pt.as_tensor(own) for name, own in x.data.items()}) for x in each]
        for each in rows.pieces
    ]
    joined = list(range(len(observations))) if model.has_rescor else []
    for j, (outcome, observation) in enumerate(zip(model.outcomes, observations, strict=True)):
        if outcome.response.is_imputed or observation.parts:
            joined = sorted({*joined, j})
        elif j not in joined:
            data = outcome.observed(table)
            _response(outcome, observation, data, pieces[j], observation.own(totals), observed)
    chosen = [observations[j] for j in joined], [pieces[j] for j in joined]
    if joined and observed:
        each = likelihood.weighted(*chosen, totals, model.has_rescor)
        pm.Potential("likelihood", sum((weights * own).sum() for weights, own in each))


def _response(
    outcome: Outcome,
    observation: Observation,
    known: Data,
    pieces: list[Piece],
    totals: dict[str, Any],
    is_observed: bool,
) -> None:
    definition, name, size = outcome.family.definition, f"y{outcome.suffix}", len(known["y"])
    observed = known["y"] if is_observed else None
    if definition.pymc and known.keys() <= {"y", "se"}:
        counterpart, arguments = definition.pymc(likelihood.parameters(observation, totals, known))
        getattr(pm, counterpart)(name, **arguments, observed=observed, dims="row")
        return

    def log_density(y: Any, *own: Any) -> Any:
        result = pt.zeros(size)
        for piece in pieces:
            where = np.arange(size)[piece.where]
            data = {name: y[where] if name == "y" else x for name, x in piece.data.items()}
            subset = likelihood.of_rows(dict(zip(totals, own, strict=True)), where)
            result = result[where].inc(
                piece.weights * likelihood.log_probability(observation, subset, data)
            )
        return result

    def draw(*own: Any, rng: Any = None, size: Any = None) -> Any:
        arrays = {slot: np.reshape(x, (1, -1)) for slot, x in zip(totals, own, strict=True)}
        pointwise = Pointwise(
            observation, arrays, known, outcome.response.codes, (1, len(known["y"]))
        )
        return outcome.coded(pointwise.draw(rng)[0])

    # The signature makes all rows one draw, since their parameters differ in length.
    cores = ",".join(
        "(n)" if slot in observation.linked else f"(k{j})" for j, slot in enumerate(totals)
    )
    pm.CustomDist(
        name,
        *totals.values(),
        logp=log_density,
        random=draw,
        signature=f"{cores}->(n)",
        observed=observed,
        dims="row",
    )

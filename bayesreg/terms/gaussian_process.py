"""Gaussian processes with the exponentiated quadratic kernel: exact, or on a Hilbert-space basis.

The basis is that of Riutort-Mayol et al. (2023): the Laplacian's eigenfunctions on a box.
"""

from functools import cached_property
from math import log, pi
from typing import Any

import numpy as np

from bayesreg.design import values as v
from bayesreg.design.evaluation import reported
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import DataError
from bayesreg.formula.parser import parse
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior
from bayesreg.terms.base import (
    Arrays,
    Given,
    NormalPrior,
    Target,
    Term,
    Variable,
    alone_and_in_pairs,
    scale_rows,
)

# A share of the SD that keeps a covariance positive definite, and a weight from underflowing.
_JITTER = 1e-5
MAX_POINTS = 1000
_POINT_TOLERANCE = 1e-14  # relative to the largest value of a covariate


class _Process(Term, frozen=True):
    target: Target
    number: int
    label: str
    covariates: tuple[str, ...]
    by: str
    level: str | None
    """Of `by`, if that is a factor."""
    unit: float
    """The distance that counts as 1."""
    lengths: dict[str, str]
    """The default prior of each length scale, by name. There is one, or one for each covariate."""
    sd_prior: str

    feature = "gp()"

    @property
    def slots(self) -> tuple[str, ...]:
        return (self.target.slot,)

    @property
    def form(self) -> str:
        return str(len(self.lengths))

    @property
    def hyperparameters(self) -> dict[str, tuple[Key, ...]]:
        lengths = tuple(self.target.key("lscale", name) for name in self.lengths)
        return {"sdgp": (self.target.key("sdgp", self.label),), "lscale": lengths}

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(key for keys in self.uses.values() for key in keys)

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        return self.hyperparameters | {"own": self.scaled}

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        standard = tuple(key._replace(class_="zgp") for key in self.scaled)
        return tuple(
            Variable.of(self.target.variable(f"{keys[0].class_}{self.number}"), keys)
            for keys in (*self.hyperparameters.values(), standard)
        )

    def _unknowns(self, count: int) -> tuple[Key, ...]:
        return tuple(self.target.key("gp", f"{self.label}[{k + 1}]") for k in range(count))

    def default_priors(self) -> list[Prior]:
        sds, lengths = self.hyperparameters.values()
        length_priors = map(Prior, lengths, self.lengths.values(), strict=True)
        return [*scale_rows(sds, self.sd_prior), *scale_rows(lengths, ""), *length_priors]

    @property
    def expressions(self) -> list[str]:
        return [*self.covariates, *filter(None, [self.by])]

    @property
    def effects_of(self) -> list[list[str]]:
        return alone_and_in_pairs(self.expressions)

    def _inputs(self, table: Table) -> tuple[Floats, Floats]:
        """The covariates, and what multiplies the process in each row."""
        return process_inputs(self.covariates, self.by, self.level, table)

    def _squares(self, gaps: Floats) -> Arrays:
        """For each length scale, the squared distances that it divides."""
        squares = gaps**2 if len(self.lengths) > 1 else (gaps**2).sum(axis=-1, keepdims=True)
        return {f"squares{j}": squares[..., j] for j in range(len(self.lengths))}

    def _reported(self, p: Given, standard: Any) -> dict[str, Any]:
        parts = p.values["sdgp"], p.values["lscale"], standard
        return {each.name: x for each, x in zip(self.variables, parts, strict=True)}


def process_inputs(
    covariates: tuple[str, ...], by: str, level: str | None, table: Table
) -> tuple[Floats, Floats]:
    points = np.column_stack([table.numbers(parse(x), "the covariate") for x in covariates])
    if level is None:
        return points, table.numbers(parse(by), "by") if by else np.ones(table.size)
    with reported(node := parse(by), by):
        return points, 1.0 * (v.factor(table.variable(node)).restricted([level]).codes == 0)


class ApproximateProcess(_Process, frozen=True):
    """Its unknowns are the weights of the basis functions."""

    centre: tuple[float, ...]
    boundary: tuple[float, ...]
    """Half the width of the box, in units."""
    order: int
    """The number of functions along each covariate."""

    is_linear = True

    @cached_property
    def frequencies(self) -> Floats:
        """functions x covariates, with the first covariate varying fastest."""
        steps = (
            np.indices([self.order] * len(self.centre)).reshape(len(self.centre), -1)[::-1].T + 1
        )
        return steps * pi / (2 * np.array(self.boundary))

    @cached_property
    def scaled(self) -> tuple[Key, ...]:
        return self._unknowns(len(self.frequencies))

    def arrays(self, table: Table) -> Arrays:
        points, weights = self._inputs(table)
        places, boundary = (points - self.centre) / self.unit, np.array(self.boundary)
        for text, own, end in zip(self.covariates, places.T, boundary, strict=True):
            rule = "Beyond it the approximation mirrors the data. Refit with a larger c."
            is_outside = (np.abs(own) > end) & (weights != 0)
            table.refuse(parse(text), is_outside, "is outside the boundary of gp()", rule)
        basis = weights[:, None] / np.sqrt(boundary.prod())
        for own, frequencies in zip((places + boundary).T, self.frequencies.T, strict=True):
            basis = basis * np.sin(own[:, None] * frequencies)
        return {"X": basis}

    @property
    def constants(self) -> Arrays:
        covariates_each = len(self.covariates) / len(self.lengths)
        return self._squares(self.frequencies) | {"power": np.array([covariates_each])}

    @staticmethod
    def contribution(p: Given) -> Any:
        return p.values["own"] @ p.arrays["X"].T

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        """The square root of the kernel's spectral density."""
        log_density = sum(
            p.arrays["power"][0] * (p.xp.log(p.number("lscale", j)) + log(2 * pi) / 2)
            - p.number("lscale", j) ** 2 * p.arrays[f"squares{j}"] / 2
            for j in range(int(p.form))
        )
        return NormalPrior(p.number("sdgp") * (p.xp.exp(log_density / 2) + _JITTER**2))

    def report(self, p: Given) -> dict[str, Any]:
        return self._reported(p, p.values["own"] / self.prior_of_scaled(p).scale)


class ExactProcess(_Process, frozen=True):
    """Its unknowns are its values at the distinct points of the training data."""

    points: tuple[tuple[float, ...], ...]

    has_factor = True

    @cached_property
    def scaled(self) -> tuple[Key, ...]:
        return self._unknowns(len(self.points))

    def arrays(self, table: Table) -> Arrays:
        """New points are numbered after the fitted ones."""
        points, weights = self._inputs(table)
        known = {point: j for j, point in enumerate(self.points)}
        if not known.keys() >= set(map(tuple, points[weights != 0].tolist())):
            points = self._snap_to_fitted_points(points)
        place = [
            known.setdefault(tuple(point), len(known)) if weight else 0
            for point, weight in zip(points.tolist(), weights, strict=True)
        ]
        arrays = {"place": np.array(place, np.intp), "weights": weights}
        if len(known) == len(self.points):
            return arrays
        if table.is_own:
            raise DataError("an exact gp() needs the same covariates in every data set. Set its k.")
        if len(known) > len(self.points) + MAX_POINTS:
            raise DataError(
                f"an exact gp() is predicted jointly at up to {MAX_POINTS:,} new points, not "
                f"{len(known) - len(self.points):,}. Predict fewer, or refit with k."
            )
        return arrays | {f"all_{name}": x for name, x in self._among(list(known)).items()}

    def _snap_to_fitted_points(self, points: Floats) -> Floats:
        """Undo differences in the last bits, which `log(x)` has on another processor."""
        from scipy.spatial import KDTree

        fitted_points = np.array(self.points)
        # Where the distance overflows, the index is one past the end.
        nearest_points = fitted_points.take(KDTree(fitted_points).query(points)[1], 0, mode="clip")
        tolerance = _POINT_TOLERANCE * np.abs(fitted_points).max(axis=0)
        is_fitted = (np.abs(points - nearest_points) <= tolerance).all(axis=1, keepdims=True)
        return np.where(is_fitted, nearest_points, points)

    @cached_property
    def constants(self) -> Arrays:
        return self._among(self.points) | {"diagonal": np.eye(len(self.points))}

    def _among(self, points: Any) -> Arrays:
        places = np.array(points) / self.unit
        return self._squares(places[:, None] - places)

    @staticmethod
    def contribution(p: Given) -> Any:
        values = _with_new_points(p) if "all_squares0" in p.arrays else p.values["own"]
        return values[..., p.arrays["place"]] * p.arrays["weights"]

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        return NormalPrior(factor=_factor(p, "squares", p.arrays["diagonal"]))

    def report(self, p: Given) -> dict[str, Any]:
        def standard(p: Given) -> Any:
            return p.xp.linalg.solve(self.prior_of_scaled(p).factor, p.values["own"])

        if p.xp is not np:
            return self._reported(p, standard(p))
        is_drawn = np.isfinite(p.values["own"]).all()
        return self._reported(p, p.by_draw(standard) if is_drawn else p.values["own"])


def _factor(p: Given, name: str, identity: Any) -> Any:
    """Of the covariance, for one draw."""
    exponent = sum(
        p.arrays[f"{name}{j}"] * (-0.5 / p.values["lscale"][j] ** 2) for j in range(int(p.form))
    )
    return p.values["sdgp"][0] * p.xp.linalg.cholesky(p.xp.exp(exponent) + _JITTER**2 * identity)


def _with_new_points(p: Given) -> Floats:
    """The fitted values, and then a joint draw at the new points given those."""
    from scipy.linalg import solve_triangular

    known, identity = p.values["own"].shape[-1], np.eye(len(p.arrays["all_squares0"]))

    def extended(p: Given) -> Floats:
        factor, own = _factor(p, "all_squares", identity), p.values["own"]
        standard = solve_triangular(factor[:known, :known], own, lower=True, check_finite=False)
        noise = p.generator.standard_normal(len(factor) - known)
        return np.r_[own, factor[known:] @ np.r_[standard, noise]]

    return p.by_draw(extended)

"""Refuse models whose posterior does not exist, before anything is compiled."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ModelError, PriorError, counted, listing
from bayesreg.model.rows import LeastSquares, Rows, is_least_squares
from bayesreg.specification.specification import Specification
from bayesreg.terms import Population, Scalar, Smooth
from bayesreg.terms.base import Target
from bayesreg.terms.latent import Latent

# Relative to a column's size before centring: a little above what rounding can leave.
_ROUNDING = 1e-13


def check_priors_proper(model: Specification, purpose: str) -> None:
    if flat := list(compress(model.parameters, model.joint_prior.flat)):
        row = next(compress(model.prior_keys, model.joint_prior.flat))
        raise PriorError(
            f"{purpose} needs proper priors, but those of {listing(key.label for key in flat)} are "
            f'flat. Set one, such as set_prior("normal(0, 1)", {row._replace(coef="").arguments}) '
            "on a suitable scale."
        )


def check_prior_predicts(model: Specification, purpose: str) -> None:
    if model.of_kind(Latent):
        raise ModelError(f"{purpose} is not supported for a model with me() or mi().")
    check_priors_proper(model, purpose)


def check_posterior_proper(
    model: Specification, rows: Rows, triangles: dict[str, LeastSquares]
) -> None:
    for term, own in zip(model.terms, rows.arrays, strict=True):
        if not isinstance(term, Population):
            continue
        # What a smooth leaves unpenalised can repeat another term's columns.
        keys, means, columns = [*term.parameters], [*term.means], [own["X"]]
        names = [key.effect for key in term.coefficients]
        for other, arrays in zip(model.terms, rows.arrays, strict=True):
            if isinstance(other, Smooth) and other.slots == term.slots:
                keys, means = [*keys, *other.fixed], means + [0.0] * len(other.fixed)
                names += [key.effect for key in other.fixed]
                columns.append(arrays["X"][:, : len(other.fixed)])
        data = triangles[term.target.slot]
        if columns[1:]:
            weights = rows.get_weights(model, term.target.slot)
            data = LeastSquares.of(np.hstack(columns), own["offset"], weights)
        flat = model.joint_prior.flat[model.positions(keys)]
        _check_rank(term.target, np.array(names, str), flat, _scaled(means, data), data.size)
    if is_least_squares(model):
        _check_sigma(model, triangles["mu"])
    elif _is_weighted_least_squares(model):
        arrays, observed = rows.arrays[0], rows.observed[0]
        response = observed["y"] - arrays["offset"]
        _check_sigma(model, LeastSquares.of(arrays["X"], response, observed["weights"]))
    if model.has_rescor and any(np.any(arrays.get("gaps")) for arrays in rows.arrays):
        raise ModelError(
            "residual correlations are not supported where an autocorrelated series has gaps, "
            "because a gap changes the correlation. Pass rescor=False to mvbf()."
        )


def _is_weighted_least_squares(model: Specification) -> bool:
    return (
        [type(term) for term in model.terms] == [Population, Scalar]
        and (model.family.family, model.family.link) == ("gaussian", "identity")
        and model.response.additions.keys() == {"weights"}
    )


def _scaled(means: Sequence[float], data: LeastSquares) -> Floats:
    sizes = np.hypot(np.linalg.norm(data.matrix, axis=0), np.sqrt(data.size) * np.array(means))
    return data.matrix / np.where(sizes > 0, sizes, 1)


def _check_rank(
    target: Target, names: NDArray[np.str_], flat: NDArray[np.bool_], columns: Floats, size: int
) -> None:
    if involved := [*names[flat][_dependent(columns[:, flat])]]:
        cause = (
            f"the column {listing(involved)} is constant"
            if len(involved) == 1
            else f"the columns {listing(involved)} are exactly collinear"
        )
        if flat.sum() >= size:
            cause += f" ({counted(len(flat), 'coefficient')}, but {counted(size, 'row')})"
        raise ModelError(
            f"{cause}, so flat priors leave the posterior undefined. Drop a term, or set a "
            f'proper prior, such as set_prior("normal(0, 1)", '
            f"{target.key('b').arguments}) on a suitable scale."
        )


def _check_sigma(model: Specification, data: LeastSquares) -> None:
    prior, scaled = model.joint_prior, _scaled(model.populations[0].means, data)
    flat, fixed = prior.flat[:-1], prior.fixed[:-1]
    if prior.flat[-1] and data.size - flat.sum() < 2:
        raise ModelError(
            f"{counted(data.size, 'row')} cannot determine sigma under a flat prior. "
            'Set a proper one, such as set_prior("exponential(1)", class_="sigma").'
        )

    target = data.response - data.matrix[:, fixed] @ prior.constants[:-1][fixed]
    solution, _, rank, _ = np.linalg.lstsq(scaled[:, ~fixed], target, rcond=_ROUNDING)
    residual = np.linalg.norm(target - scaled[:, ~fixed] @ solution)
    is_exact = residual <= _ROUNDING / 10 * np.linalg.norm(data.response) and rank < data.size
    if is_exact and prior.lower[-1] == 0:
        raise ModelError(
            f"the response {model.response.expression} is constant, or the predictors reproduce it "
            "exactly, so nothing keeps sigma from zero. Look for a predictor that is computed from "
            "the response, or give sigma a constant() prior or an lb above zero."
        )


def _dependent(columns: Floats) -> NDArray[np.bool_]:
    """Which columns take part in a combination that is zero."""
    _, singular, directions = np.linalg.svd(columns)
    return np.linalg.norm(directions[(singular > _ROUNDING).sum() :], axis=0) > 1e-6

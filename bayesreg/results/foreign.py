"""The draws of plain PyMC or Bambi as a table."""

import re
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import ArgumentError
from bayesreg.priors.keys import COEFFICIENTS

_SAMPLES = ("chain", "draw")
_FAMILY_PARAMETERS = ("sigma", "nu", "alpha", "kappa", "lam", "psi")
# The name of an array of coefficients in idata: its class, the number of its term, and its slot.
_COEFFICIENT_ARRAY = re.compile(rf"({'|'.join(COEFFICIENTS)})\d*(_.+)?")


def is_foreign(x: object) -> bool:
    return type(x).__module__.startswith("xarray") and hasattr(x, "data_vars")


def foreign_frame(x: Any) -> pd.DataFrame:
    """A column such as `Species[virginica]` for each cell, and the counters of `as_draws_df`."""
    posterior = _posterior(x)
    columns: dict[str, Any] = {}
    for name, variable in posterior.data_vars.items():
        if "__obs__" not in variable.dims:  # Bambi's predictions
            columns |= _cells(str(name), variable)
    chain, iteration = np.indices([posterior.sizes[dim] for dim in _SAMPLES]).reshape(2, -1) + 1
    counters = {".chain": chain, ".iteration": iteration, ".draw": np.arange(len(chain)) + 1}
    return pd.DataFrame(columns | counters)


def foreign_coefficients(x: Any) -> list[str] | None:
    """The population-level ones among those columns, or None if only the user can know them."""
    posterior = _posterior(x)
    if labels := list_coefficient_labels(x):
        return list(labels)
    if posterior.attrs.get("modeling_interface") != "bambi":
        return None
    return [
        label
        for name, variable in posterior.data_vars.items()
        if "|" not in name and "__obs__" not in variable.dims
        if not (name in _FAMILY_PARAMETERS and variable.ndim == 2 and variable.min() > 0)
        for label in _cells(name, variable)
    ]


def list_coefficient_labels(x: Any) -> dict[str, str]:
    """Return brms's name for each coefficient's cell, if `x` is from `idata` or `to_pymc()`."""
    labels: dict[str, str] = {}
    for name, variable in _posterior(x).data_vars.items():
        if (match := _COEFFICIENT_ARRAY.fullmatch(str(name))) and f"{name}_coef" in variable.dims:
            effects = variable[f"{name}_coef"].to_numpy()
            cell_names = format_cell_names(name, [effects])
            labels |= zip(cell_names, (f"{match[1]}_{effect}" for effect in effects), strict=True)
    return labels


def format_cell_names(name: str, coordinates: Iterable[Iterable[object]]) -> list[str]:
    """Return a name such as `beta[a,b]` for each cell of the array `name`, in row-major order."""
    cells = product(*(map(str, labels) for labels in coordinates))
    return [f"{name}[{','.join(cell)}]" if cell else name for cell in cells]


def _posterior(x: Any) -> Any:
    posterior = x["posterior"] if "posterior" in getattr(x, "children", ()) else x
    if not set(_SAMPLES) <= set(posterior.dims):
        raise ArgumentError("this has no posterior with the dimensions chain and draw.")
    return posterior


def _cells(name: str, variable: Any) -> dict[str, Any]:
    if not set(_SAMPLES) <= set(variable.dims):
        return {}
    variable = variable.transpose(*_SAMPLES, ...)
    labels = format_cell_names(name, (variable[dim].to_numpy() for dim in variable.dims[2:]))
    return dict(zip(labels, variable.to_numpy().reshape(-1, len(labels)).T, strict=True))

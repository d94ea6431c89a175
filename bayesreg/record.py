"""A fit as plain data. `Fit` adds the methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg import arguments, terms
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.kept import Kept
from bayesreg.priors.keys import Key
from bayesreg.sampling.draws import Draws, tag_names
from bayesreg.sampling.settings import Settings
from bayesreg.specification.specification import UNLABELLED, Specification

type Group = dict[str, tuple[tuple[str, ...], NDArray[Any]]]
"""Dimensions and values by name. A coordinate is named after its dimension."""


@dataclass(frozen=True, eq=False)
class DataSet:
    """The rows behind `chain_count` consecutive chains of a pooled fit."""

    rows: pd.DataFrame
    chain_count: int


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    model: Specification
    settings: Settings
    rows: pd.DataFrame
    """The columns and rows that the model used."""
    draws: Draws
    diagnostics: pd.DataFrame
    cautions: list[str]
    """What was seen to be wrong with the posterior before sampling."""
    versions: dict[str, str]
    kept: tuple[Kept, ...] = ()
    path: Path | None = None
    """The file that it was saved to or read from. It is not saved itself."""
    data_sets: int = 1
    """How many its draws are pooled over. `rows` is the first."""
    defects: tuple[str, ...] = ()
    """Why an earlier release sampled these draws from the wrong posterior, if it did."""
    pooled_data: tuple[DataSet, ...] = ()
    """All data sets of a pooled fit, in the order of the chains. Formats 1 and 2 lack them."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def focused(self, resp: object) -> Self:
        """The same fit, whose results are about these of its responses."""
        if (model := self.model.focused(resp)) is self.model:
            return self
        return replace(self, model=model, kept=(), path=None)

    def check_posterior(self, subject: str) -> None:
        """That the draws are from the posterior given `rows`."""
        if self.settings.sample_prior == "only":
            raise ArgumentError(
                f'{subject} needs posterior draws, not those of sample_prior="only".'
            )
        self.check_one_data_set(subject)

    def check_one_data_set(self, subject: str) -> None:
        if self.data_sets > 1:
            raise ArgumentError(
                f"{subject} needs the fit of one data set, and this one pools {self.data_sets}. "
                "Use brm_multiple(combine=False), and apply it to each."
            )

    def get_data_sets(self, subject: str) -> tuple[DataSet, ...]:
        """Return all data sets. `subject` names the caller in the error for a fit that lacks them."""
        if self.data_sets == 1:
            return (DataSet(self.rows, self.settings.chains),)
        if not self.pooled_data:
            raise ArgumentError(
                f"{subject} needs the rows of all {self.data_sets} pooled data sets, but an earlier "
                "release saved this fit with those of the first only. Pool the fits again with "
                "brm_multiple() or combine_models(), or pass newdata= where that is an argument."
            )
        return self.pooled_data

    def check_shared_columns(self, names: Iterable[str], subject: str) -> None:
        """Raise an error unless the columns `names` have the same values in all data sets."""
        for name in (name for name in names if name in self.rows):
            columns = [data_set.rows[name] for data_set in self.get_data_sets(subject)]
            first, *others = (column.to_numpy(object, na_value=None) for column in columns)
            if not all(np.array_equal(first, other) for other in others):
                raise ArgumentError(
                    f"{subject} needs one value of {name} in each row, but it differs between the "
                    f"{self.data_sets} pooled data sets. Pass newdata=, or use "
                    "brm_multiple(combine=False) and apply it to each fit."
                )

    def has_draws_of(self, other: Record) -> bool:
        ours, theirs = self.draws.posterior, other.draws.posterior
        return (
            self.settings == other.settings
            and ours.keys() == theirs.keys()
            and all(np.array_equal(ours[name], theirs[name], equal_nan=True) for name in ours)
        )

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """chains x draws under each of brms's names."""
        return self.draws.labelled(self.model)

    @property
    def table(self) -> Table:
        return self.model.table(self.rows)

    def matrix(self, labels: list[str]) -> Floats:
        """A new array of draws x variables, chain after chain."""
        size = self.settings.chains * self.settings.draws_per_chain
        return np.array([self.columns[label] for label in labels]).reshape(-1, size).T

    def values(self, keys: Sequence[Key], chosen: NDArray[np.intp]) -> Floats:
        """The chosen draws x these parameters, whether they are reported or are hidden constants."""
        constants = self.model.joint_prior.constants[self.model.positions(keys)]
        values = np.tile(constants.astype(float), (len(chosen), 1))
        unlabelled = {key: j for j, key in enumerate(self.model.unlabelled)}
        for j, key in enumerate(keys):
            if key in unlabelled:
                values[:, j] = self.pooled(UNLABELLED)[chosen, unlabelled[key]]
            elif key.label in self.columns:
                values[:, j] = self.columns[key.label].ravel()[chosen]
        return values

    def pooled(self, name: str) -> Floats:
        """A variable with its chains joined. It is a read-only view."""
        array = self.draws.posterior[name]
        return array.reshape(-1, *array.shape[2:])

    def hyperparameters(
        self, term: terms.Group, chosen: NDArray[np.intp] | slice
    ) -> dict[str, Floats]:
        """The chosen draws of a group's SDs and any correlations, by name."""
        return {each.name: self.pooled(each.name)[chosen] for each in term.variables[:-1]}

    def residual_correlations(self, chosen: NDArray[np.intp] | slice) -> Floats:
        """The chosen draws x responses x responses."""
        size, entries = len(self.model.outcomes), self.pooled("rescor")[chosen]
        below = np.zeros((len(entries), size, size))
        below[:, np.tri(size, k=-1, dtype=bool)] = entries
        return below + below.swapaxes(1, 2) + np.eye(size)

    def groups(self) -> dict[str, Group]:
        """The draws and the response, laid out by ArviZ's schema."""
        coordinates = {variable.name: variable.coordinates for variable in self.model.variables}
        coordinates["lprior_tagged"] = {"tag": tag_names(self.model)}
        coordinates[UNLABELLED] = {f"{UNLABELLED}_coef": [x.label for x in self.model.unlabelled]}
        groups: dict[str, Group] = {}
        for name, arrays in vars(self.draws).items():
            for variable, array in arrays.items():
                labels = {"chain": range(array.shape[0]), "draw": range(array.shape[1])}
                labels |= coordinates.get(variable, {})  # type: ignore[arg-type]
                group = groups.setdefault(name, {})
                group |= {dim: ((dim,), np.array(at)) for dim, at in labels.items()}
                group[variable] = tuple(labels), array
        observed: Group = {"row": (("row",), np.arange(len(self.rows)))}
        for outcome in self.model.outcomes:
            y = outcome.response.whole(outcome.observed(self.table))
            observed |= outcome.in_schema(y, ("row",))
        return groups | {"observed_data": observed}


def checked_fit(fit: object) -> Record:
    if not isinstance(fit, Record):
        raise arguments.invalid("fit", "a result of brm() or load()", fit)
    return fit

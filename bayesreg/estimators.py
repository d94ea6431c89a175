"""Bayesian regression as scikit-learn estimators."""

import re
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from bayesreg import arguments
from bayesreg.design.frames import Header, Source, convert_vector, is_lazy
from bayesreg.design.levels import format_level
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, DataError
from bayesreg.formula.model_formula import Formula, as_formulas
from bayesreg.formula.sides import split
from bayesreg.formula.syntax import Name
from bayesreg.interface import brm
from bayesreg.priors.keys import Key
from bayesreg.priors.statements import Prior, set_prior
from bayesreg.results import quantities
from bayesreg.results.estimates import central
from bayesreg.results.predictor import Options
from bayesreg.results.quantities import Quantity
from bayesreg.specification.additions import read_left
from bayesreg.specification.building import family_of, specify


class _Estimator(BaseEstimator):
    def __init__(
        self,
        formula: str | None = None,
        family: object = None,
        prior: object = None,
        *,
        prior_scale: float = 2.5,
        chains: int = 4,
        iter: int = 2000,
        control: dict[str, float] | None = None,
        cores: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.formula, self.family, self.prior, self.prior_scale = (
            formula,
            family,
            prior,
            prior_scale,
        )
        self.chains, self.iter, self.control, self.cores = chains, iter, control, cores
        self.random_state = random_state

    def _checked(self, X: Any, y: Any, **options: Any) -> tuple[pd.DataFrame, NDArray[Any]]:
        X, y = self._read_table(X, ()), convert_vector(y)
        if self.formula is None:
            X, y = validate_data(self, X, y, ensure_min_samples=2, **options)
            return self._named(X), y
        y = validate_data(self, y=y, **options)
        check_consistent_length(X, y)
        return self._frame(X, reset=True), y

    def _named(self, X: Any) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(np.shape(X)[1])])
        return pd.DataFrame(X, columns=names)

    def _frame(self, X: Any, reset: bool = False) -> pd.DataFrame:
        X = self._read_table(X, getattr(self, "feature_names_in_", ()))
        if self.formula is None or not isinstance(X, pd.DataFrame):
            return self._named(validate_data(self, X, reset=reset))
        return validate_data(self, X, reset=reset, skip_check_array=True)

    @staticmethod
    def _read_table(X: Any, feature_names: Iterable[str]) -> Any:
        """Convert any table to pandas as `brm` does, with its columns spelled as `feature_names`."""
        is_dict = isinstance(X, Mapping) and not hasattr(X, "shape")  # a DOK matrix is a dict
        if not (is_dict or is_lazy(X) or hasattr(X, "columns")) or getattr(X, "empty", False):
            return X
        return Source(X).whole(feature_names)

    def _sample(self, frame: pd.DataFrame, y: Any, family: object) -> None:
        formulas = as_formulas("~ ." if self.formula is None else self.formula)
        if (left := split(formulas.main)[0]) is None:
            name = "y" + "_" * max(
                (len(x) for x in map(str, frame) if x.rstrip("_") == "y"), default=0
            )
            formulas = replace(formulas, main=f"{name} {formulas.main}")
        else:
            response = read_left(left, None).response
            if not isinstance(response, Name) or (name := response.name) in Header(frame.columns):
                raise response.error(
                    "this stands for y, so it must be a name that X does not have."
                )
        data = frame.assign(**{name: y})
        self.fit_ = brm(
            Formula(formulas),
            data,
            family,
            self._priors(Formula(formulas), data, family),
            chains=self.chains,
            iter=self.iter,
            control=self.control,
            cores=self.cores,
            seed=int(check_random_state(self.random_state).randint(2**31)),
            refresh=0,
        )

    def _priors(self, formula: Formula, data: pd.DataFrame, family: object) -> list[Prior]:
        """Pipelines meet collinear and separable data, so no coefficient keeps a flat prior."""
        model, table = specify(formula, data, family, self.prior)
        scale, priors = arguments.positive("prior_scale", self.prior_scale), list(model.priors)
        y = model.observed(table)["y"]
        definition = model.family.definition
        for term in model.populations:
            is_in_units = (
                term.target.slot == "mu"
                and model.family.link == "identity"
                and not definition.models_log
            )
            unit, matrix = (y.std() or 1.0) if is_in_units else 1.0, term.design.matrix(table)
            flat = model.joint_prior.flat[model.positions(term.parameters)]
            # Without a centred intercept, the coefficients have to carry the mean as well.
            unit = (
                np.hypot(unit, y.mean()) if is_in_units and term.intercept_prior is None else unit
            )
            for key, column in compress(zip(term.parameters, matrix.T, strict=True), flat):
                spread = column.std() if np.ptp(column) else abs(column[0]) or 1.0
                text = f"normal(0, {scale * unit / spread:.6g})"
                priors += set_prior(text, key.class_, key.coef, dpar=key.dpar)
        sigma = Key("sigma")
        if sigma in model.default_priors.listed and all(row.key != sigma for row in model.priors):
            # Without noise in y, nothing else would keep sigma from zero.
            default, least = model.default_priors.rows[sigma].prior, 1e-6 * (y.std() or 1.0)
            priors += set_prior(default, "sigma", lb=float(least))
        return priors

    def _quantity(self, X: Any, is_noisy: bool = False) -> Quantity:
        """Rows of a group that training never saw get effects from the distribution of groups."""
        check_is_fitted(self)
        options: Options = {
            "allow_new_levels": True,
            "sample_new_levels": "gaussian",
            "seed": self.fit_.seed,
        }
        if is_noisy:
            return quantities.observation(self.fit_, self._frame(X), options)
        return quantities.expectation(self.fit_, self._frame(X), None, options)


class BayesianRegressor(RegressorMixin, _Estimator):
    """A regression model with predictive intervals. `fit_` is the underlying `Fit`.

    Parameters
    ----------
    formula
        Such as `"~ x + (1 | g)"`, in the names of X's columns, or x0, x1 and so on for an array. A name
        on its left stands for y. By default, every column is a numeric predictor.
    family, prior, chains, iter, control, cores
        As in `brm`.
    prior_scale
        A coefficient without a prior gets a normal one, with this many SDs of y for each SD of its
        column. Under a link, the unit is 1 instead of the SD of y.
    random_state
        As throughout scikit-learn.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior."""
        if (family := family_of(self.formula, self.family)).definition.categories:
            raise ArgumentError(f"the {family.family} family needs BayesianClassifier.")
        self._sample(*self._checked(X, y, y_numeric=True), family)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Each row's expected response, and perhaps the SD of a new observation."""
        mean = _by_row(self._quantity(X), lambda draws: draws.mean(axis=0))
        if not return_std:
            return mean
        return mean, _by_row(
            self._quantity(X, is_noisy=True), lambda draws: draws.std(axis=0, ddof=1)
        )

    def predict_interval(self, X: Any, prob: float = 0.9) -> Floats:
        """Rows x 2: the central interval that holds a new observation with probability `prob`."""
        return _intervals(self._quantity(X, is_noisy=True), prob)


class BayesianClassifier(ClassifierMixin, _Estimator):
    """A classifier with intervals for its probabilities. The parameters are `BayesianRegressor`'s.

    The family is `bernoulli` for two classes and `categorical` for more. An ordinal family takes the
    order of a pandas category, a polars Enum or an Arrow dictionary, or else the sorted one.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior."""
        y = convert_vector(y)
        is_arrow = isinstance(getattr(y, "dtype", None), pd.ArrowDtype)
        y = convert_vector(pd.Series(y).array.__arrow_array__()) if is_arrow else y
        declared = getattr(getattr(y, "dtype", None), "categories", ())
        frame, y = self._checked(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        # Two Unicode normal forms of a label are one class, under the spelling that sorts first.
        merged_codes = pd.factorize(pd.Index(map(format_level, classes)))[0]
        self.classes_ = classes[np.unique(merged_codes, return_index=True)[1]]
        codes = merged_codes[codes]
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two or more.")
        usual = "bernoulli" if len(self.classes_) == 2 else "categorical"
        names = list(map(format_level, self.classes_))
        if len({re.sub(r"[\W_]", "", name) for name in names} - {""}) < len(names):
            names = [f"class{j}" for j in range(len(names))]  # brms's names drop symbols
        order = np.argsort(pd.Index(declared).get_indexer(self.classes_), kind="stable")
        labels = pd.Categorical(np.array(names)[codes], np.array(names)[order], ordered=True)
        if not (family := family_of(self.formula, self.family, usual)).definition.categories:
            raise ArgumentError(f"the {family.family} family needs BayesianRegressor.")
        self._sample(frame, labels, family)
        if len(self.fit_.model.response.categories) < len(names):
            raise DataError("a class occurs only in rows with missing values. Impute or drop them.")
        self._columns = np.argsort(order)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        """Rows x classes: the posterior mean of each probability."""
        return _by_row(self._probabilities(X), lambda draws: draws.mean(axis=0))

    def predict_interval(self, X: Any, prob: float = 0.9) -> Floats:
        """Rows x classes x 2: the central interval of each probability."""
        return _intervals(self._probabilities(X), prob)

    def _probabilities(self, X: Any) -> Quantity:
        mean = self._quantity(X)

        def of_block(block: Any) -> Floats:
            p = block.mean()
            return (p if mean.third_axis else np.stack([1 - p, p], axis=-1))[..., self._columns]

        return Quantity(mean.predictor, of_block)


def _by_row(quantity: Quantity, summary: Any) -> Floats:
    return np.concatenate([summary(draws) for _, draws in quantity.blocks()])


def _intervals(quantity: Quantity, prob: float) -> Floats:
    ends = central(arguments.fraction("prob", prob))
    return _by_row(quantity, lambda draws: np.moveaxis(np.quantile(draws, ends, axis=0), 0, -1))

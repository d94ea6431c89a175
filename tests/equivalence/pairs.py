"""Pairs of requests that state the same model for the same observations."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy.special import expit, ndtri

import bayesreg as br

ROW_COUNT = 96


def simulate_data(seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": generator.normal(0.5, 1, ROW_COUNT),
            "f": generator.choice(["a", "b", "c"], ROW_COUNT, p=[0.5, 0.3, 0.2]),
            "g": np.arange(ROW_COUNT) % 8,
            "s": generator.uniform(0.3, 0.9, ROW_COUNT),
            "row": np.arange(ROW_COUNT),
        }
    )
    # Weights that depend on the predictors make any unweighted mean wrong.
    frame["w"] = 1 + 3 * (frame.x > 1) + 2 * (frame.f == "c")
    mean = 0.3 * frame.x + frame.f.map({"a": 0, "b": 0.8, "c": -0.6})
    mean += generator.normal(0, 0.5, 8)[frame.g]
    # Normal quantiles hold no outlier, whose Pareto k would make loo unreliable on both sides.
    noise = generator.permutation(ndtri((frame.row + 0.5) / ROW_COUNT))
    return frame.assign(
        y=mean + np.hypot(1, frame.s) * noise,
        successes=generator.binomial(frame.w, expit(mean)),
    )


DATA = simulate_data()
REPEATED = DATA.loc[DATA.index.repeat(DATA.w)].reset_index(drop=True)
NEW_DATA = pd.DataFrame(
    {"x": [-1.0, 0.5, 2.0], "f": ["c", "a", "b"], "g": [0, 3, 7], "y": [0.0, 1.0, 1.0]}
).assign(s=0.6, w=1, row=[-1, -2, -3], censored=0, tiny=1e-4)


def leave_unchanged(value):
    return value


@dataclass
class Request:
    """One side of a pair. Steps convert its results to the units and names of `DATA`."""

    formula: str = "y ~ x + f + (1 | g)"
    data: object = field(default_factory=DATA.copy)
    family: str = "gaussian"
    convert_table: Callable = leave_unchanged
    """From a frame like `DATA` to this request's library, dtypes and units."""
    y_scale: float = 1.0
    y_origin: float = 0.0
    x_scale: float = 1.0
    convert_x: Callable = leave_unchanged
    restore_x: Callable = leave_unchanged
    slope: str = "b_x"
    residual_sd: str | None = "sigma"
    tested_term: str = "f"
    extra_priors: tuple = ()
    options: dict = field(default_factory=dict)
    """Of predictions that leave out the residual."""
    convert_fit: Callable = leave_unchanged
    seed: int = 1

    @property
    def priors(self):
        def create_normal(scale, location=0.0, **selection):
            return br.set_prior(f"normal({location}, {scale * self.y_scale})", **selection)

        priors = [
            create_normal(0.5, self.y_origin, class_="Intercept"),
            create_normal(1, class_="b"),
            create_normal(0.5 / self.x_scale, coef=self.slope.partition("_")[2]),
        ]
        if "| g)" in self.formula:
            priors.append(create_normal(1, class_="sd", group="g"))
        if self.residual_sd == "sigma":
            priors.append(create_normal(2, class_="sigma"))
        return [*priors, *self.extra_priors]

    @cached_property
    def fit(self):
        options = {
            "prior": self.priors,
            "iter": 3000,
            "warmup": 1000,
            "seed": self.seed,
            "silent": 2,
        }
        if isinstance(self.data, list):
            return br.brm_multiple(self.formula, self.data, self.family, **options)
        table = self.convert_table(self.data)
        return self.convert_fit(br.brm(self.formula, table, self.family, **options))

    @property
    def new_data(self):
        return self.convert_table(NEW_DATA)


@dataclass
class Pair:
    request: Request
    reference: Request
    exclusions: dict[str, str] = field(default_factory=dict)
    """By step, the statistical reason why its results differ."""
    is_slow: bool = False

    def __post_init__(self):
        self.request.seed = 2  # so that the Monte Carlo errors are independent


def exclude(reason, *steps):
    return dict.fromkeys(steps, reason)


def convert_to_polars(frame):
    table = pl.from_pandas(frame)
    return table.cast({"f": pl.Enum(["a", "b", "c"]), "g": pl.Int8})


def convert_to_arrow(frame):
    categories = {"f": pd.CategoricalDtype(["a", "b", "c", "unused"]), "g": "category"}
    return pa.Table.from_pandas(frame.astype(categories))


def convert_to_nullable(frame):
    return frame.convert_dtypes().astype({"g": "Float64"})


def convert_units(frame):
    return frame.assign(y=1e4 * frame.y + 3e6, x=frame.x / 1440 + 7)


def reorder_levels(*levels):
    return lambda frame: frame.astype({"f": pd.CategoricalDtype(levels)})


def save_and_load(fit):
    with tempfile.TemporaryDirectory() as directory:
        fit.save(f"{directory}/fit")
        return br.load(f"{directory}/fit")


def update_there_and_back(fit):
    other = fit.update(". ~ . - f", newdata=DATA.iloc[:60].assign(x=lambda x: 3 * x.x), silent=2)
    return other.update(". ~ . + f", newdata=DATA, silent=2)


def list_imputations():
    generator = np.random.default_rng(1)
    is_imputed = DATA.index < 30
    return [
        DATA.assign(
            x=DATA.x.mask(is_imputed, generator.normal(shift, 1, ROW_COUNT)),
            f=DATA.f.mask(is_imputed, generator.choice(["a", "b", "c"], ROW_COUNT)),
        )
        for shift in (-1, 0.5, 2)
    ]


def list_bernoulli_rows():
    trial_index = REPEATED.groupby("row").cumcount()
    return REPEATED.assign(y=1 * (trial_index < REPEATED.successes))


def add_rows_of_weight_zero(frame):
    extreme = frame.iloc[:3].assign(w=0, x=[1e12, -40, 0], y=[0, 1e200, -1e6])
    return pd.concat([extreme, frame.assign(w=1)], ignore_index=True)


POINTWISE = ("loo", "waic", "kfold", "loo_R2", "residuals")
WITHOUT_GROUPS = exclude("neither model has the grouping factor", "ranef", "new group")
RELEVELLED, REORDERED = "relevel(f, ref = 'c')", "factor(f, levels = c('b', 'c', 'a'))"
PLAIN = Request()
# me() is not centred, so only at a mean of 0 does the Intercept prior apply at the same point.
CENTRED = DATA.assign(x=DATA.x - DATA.x.mean())
KNOWN_ERRORS = Request("y | se(s, sigma = TRUE) ~ x + f")
MEASUREMENT_PRIORS = tuple(br.set_prior("normal(0, 3)", class_=x) for x in ("meanme", "sdme"))

PAIRS = {
    "integer weights": Pair(
        Request("y | weights(w) ~ x + f + (1 | g)"),
        Request(data=REPEATED),
        exclude("there is one for each row of the data", "residuals"),
        is_slow=True,
    ),
    "weights of zero": Pair(
        Request("y | weights(w) ~ x + f + (1 | g)", add_rows_of_weight_zero(DATA)),
        PLAIN,
        is_slow=True,
    ),
    "trials": Pair(
        Request(
            "y | trials(w) ~ x + f + (1 | g)",
            DATA.assign(y=DATA.successes),
            "binomial",
            residual_sd=None,
        ),
        Request(data=list_bernoulli_rows(), family="bernoulli", residual_sd=None),
        exclude("the pointwise unit differs", *POINTWISE, "predictive check")
        | exclude("the binomial coefficients are a constant", "bridge_sampler"),
        is_slow=True,
    ),
    "units and origins": Pair(
        Request(
            convert_table=convert_units,
            y_scale=1e4,
            y_origin=3e6,
            x_scale=1 / 1440,
            convert_x=lambda x: x / 1440 + 7,
            restore_x=lambda x: (x - 7) * 1440,
        ),
        PLAIN,
    ),
    "order of rows": Pair(Request(data=DATA.sample(frac=1, random_state=0)), PLAIN),
    "order of terms": Pair(
        Request("y ~ (1 | g) + f * x", tested_term="x:f"),
        Request("y ~ x * f + (1 | g)", tested_term="x:f"),
    ),
    "order of imputed data sets": Pair(
        Request(data=list_imputations()[::-1]),
        Request(data=list_imputations()),
        exclude(
            "a pooled fit has no single likelihood",
            *POINTWISE,
            *("bayes_R2", "bridge_sampler", "bayes_factor", "powerscale_sensitivity"),
            "predictive check",
        ),
    ),
    "polars": Pair(Request(convert_table=convert_to_polars), PLAIN),
    "arrow": Pair(Request(convert_table=convert_to_arrow), PLAIN),
    "nullable dtypes": Pair(Request(convert_table=convert_to_nullable), PLAIN),
    "relevel": Pair(
        Request(f"y ~ x + {RELEVELLED} + (1 | g)", tested_term=RELEVELLED),
        Request(convert_table=reorder_levels("c", "a", "b")),
    ),
    "factor with levels": Pair(
        Request(f"y ~ x + {REORDERED} + (1 | g)", tested_term=REORDERED),
        Request(convert_table=reorder_levels("b", "c", "a")),
    ),
    "log": Pair(
        Request(
            "y ~ log(x) + f + (1 | g)",
            convert_table=lambda frame: frame.assign(x=np.exp(frame.x)),
            convert_x=np.exp,
            restore_x=np.log,
            slope="b_logx",
        ),
        PLAIN,
        exclude("a derivative by x is not one by log(x)", "avg_slopes"),
    ),
    "mi with standard errors": Pair(
        Request("y | mi(s) ~ x + f"), KNOWN_ERRORS, WITHOUT_GROUPS, is_slow=True
    ),
    "se with an effect for each row": Pair(
        Request(
            "y | se(s) ~ x + f + (1 | row)",
            residual_sd="sd_row__Intercept",
            extra_priors=(br.set_prior("normal(0, 2)", class_="sd"),),
            options={"re_formula": False},
        ),
        KNOWN_ERRORS,
        WITHOUT_GROUPS,
        is_slow=True,
    ),
    "me without error": Pair(
        Request(
            "y ~ me(x, tiny) + f + (1 | g)",
            CENTRED.assign(tiny=1e-4),
            slope="bsp_mextiny",
            extra_priors=MEASUREMENT_PRIORS,
        ),
        Request(data=CENTRED),
        is_slow=True,
    ),
    "cens without censored rows": Pair(
        Request("y | cens(censored) ~ x + f + (1 | g)", DATA.assign(censored=0)), PLAIN
    ),
    "trunc far from the data": Pair(
        Request("y | trunc(lb = -100, ub = 100) ~ x + f + (1 | g)"), PLAIN, is_slow=True
    ),
    "update": Pair(Request(convert_fit=update_there_and_back), PLAIN),
    "loaded fit": Pair(Request(convert_fit=save_and_load), PLAIN),
}

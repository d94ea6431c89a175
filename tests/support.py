"""Independent answers, and ways to compare with them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

import bayesreg as br
from bayesreg.sampling.diagnostics import diagnose
from bayesreg.sampling.draws import Draws
from bayesreg.sampling.settings import Settings
from bayesreg.specification.building import specify

ROOT = Path(__file__).parents[1]
RECORDED = json.loads((ROOT / "tests/recorded/brms.json").read_text(encoding="utf-8"))
IRIS_FORMULA = "Sepal.Length ~ 0 + Species"
IRIS_PRIORS = [
    *(
        br.set_prior("normal(5.8433333, 0.8280661)", coef=f"Species{species}")
        for species in ("setosa", "versicolor", "virginica")
    ),
    br.set_prior("student_t(3, 0, 2.5)", class_="sigma", lb=0),
]


def recorded_frame(name="data"):
    frame = pd.DataFrame(RECORDED[name])
    return frame.assign(o=pd.Categorical(frame["o"], RECORDED["levels"], ordered=True))


def simulated(rows=60, seed=0):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame(
        {"y": 1 + 2 * x + noise, "x": x, "z": z, "g": np.resize(["a", "b", "c"], rows)}
    )


def underlined(error):
    """The text that an error's last line points at."""
    *_, line, marks = str(error.value).splitlines()
    return line[marks.index("^") : marks.rindex("^") + 1]


def draws_of(fit, label):
    return fit.as_draws_df(label)[label].to_numpy()


def row(x, text, **options):
    return br.hypothesis(x, text, **options).hypothesis.iloc[0]


def log_ratio(x, text, **options):
    """Of a point hypothesis, with its Monte Carlo error."""
    found = row(x, text, **options)
    return np.log(found["Evid.Ratio"]), found.MCSE / found["Post.Prob"] * (1 + found["Evid.Ratio"])


def assert_mean(draws, expected, chains=4):
    """Within four Monte Carlo standard errors."""
    error = array_stats.mcse(np.reshape(draws, (chains, -1)).astype(float), method="mean")
    assert abs(np.mean(draws) - expected) <= 4 * error, (
        f"{np.mean(draws)} +- {error}, not {expected}"
    )


def assert_distribution(draws, quantile):
    for probability in (0.05, 0.5, 0.95):
        assert_mean(draws <= quantile(probability), probability)


def grid_quantile(grid, log_density):
    weights = np.exp(log_density - log_density.max())
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    return lambda probability: np.interp(probability, below, grid)


def exact_flat_posterior(matrix, response):
    """Under flat priors on the coefficients and on sigma, each coefficient is a Student t."""
    scales = np.linalg.norm(matrix, axis=0)
    inverse = np.linalg.pinv(matrix / scales) / scales[:, None]
    estimates = inverse @ response
    freedom = len(response) - matrix.shape[1] - 1
    variance = ((response - matrix @ estimates) ** 2).sum() / freedom
    errors = np.sqrt(variance) * np.linalg.norm(inverse, axis=1)
    return [stats.t(freedom, at, error) for at, error in zip(estimates, errors, strict=True)]


def run_python(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done


def planted_fit(formula, data, family, values):
    """A fit with these numbers, or arrays of chains x draws, by brms's names. Nothing is sampled."""
    model, table = specify(formula, data, family)
    values = dict(values)
    for term in model.populations:
        shift = sum(
            values[key.label] * mean
            for key, mean in zip(term.coefficients, term.means, strict=True)
        )
        if term.intercept_prior is not None:
            values[term.parameters[0].label] = values[term.coefficients[0].label] + shift
        if term.target.dpar == "mu":
            values |= {
                name[2:]: at - shift
                for name, at in values.items()
                if name.startswith("b_Intercept[")
            }
    prior = model.joint_prior
    values |= {
        key.label: at
        for key, at, is_fixed in zip(model.parameters, prior.constants, prior.fixed, strict=True)
        if is_fixed
    }
    shape = np.broadcast_shapes((1, 1), *map(np.shape, values.values()))
    chains, length = shape = (1, 2) if shape == (1, 1) else shape
    posterior = {
        each.name: np.stack(
            [
                np.broadcast_to(
                    values.get(label, 0) if each.class_ == "cor" else values[label], shape
                )
                for label in each.labels
            ],
            axis=-1,
            dtype=float,
        ).reshape(*shape, *map(len, each.coordinates.values()))
        for each in model.variables
    }
    statistics = dict.fromkeys(["lp", "lprior"], np.zeros(shape))
    statistics |= dict.fromkeys(["diverging", "reached_max_treedepth"], np.zeros(shape, bool))
    draws, kind = Draws(posterior, {}, statistics), "only" if length == 2 else "no"
    settings = Settings(kind, chains, length + 1, 1, 1, 1, "random", 0.8, 10, "pymc")
    return br.Fit(model, settings, table.rows, draws, diagnose(draws.labelled(model)), [], {})


def multilevel(groups=10, each=8, seed=0):
    generator = np.random.default_rng(seed)
    frame = simulated(groups * each, seed).assign(
        g=np.repeat([f"g {j}" for j in range(groups)], each)
    )
    frame["h"], frame["w"] = (
        np.resize([10, 20, 30, 40], len(frame)),
        generator.uniform(0.5, 2, len(frame)),
    )
    frame["y"] += np.repeat(generator.normal(0, 1.5, groups), each)
    return frame.assign(rank=pd.qcut(frame.y, 4, labels=False) + 1, ended=frame.z > 1)

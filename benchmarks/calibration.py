"""Simulation-based calibration of the reparameterised models: `calibration.py [fits]`.

Parameters are drawn from the prior and data from them. If the posterior is right, the rank of each true
value among its posterior draws is uniform.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import bayesreg as br

_BINS, _DRAWS = 10, 99
PRIORS = {
    "b": "normal(0, 0.5)",
    "Intercept": "normal(0, 1)",
    "sd": "normal(0, 0.7)",
    "cor": "lkj(2)",
    "sigma": "gamma(8, 8)",
}
MODELS = {
    "whitened, on the triangle": ("y ~ x + z", "gaussian"),
    "rotated rows, correlated effects": ("y ~ x + (x | g)", "gaussian"),
    "nested": ("y ~ x + (1 | g / h)", "gaussian"),
    "crossed, binary": ("y ~ x + (1 | g) + (1 | h)", "bernoulli"),
    "merged rows, counts": ("y ~ arm + (1 | g)", "poisson"),
}


def ranks(formula: str, family: str, fits: int) -> tuple[pd.DataFrame, float]:
    """With the share of fits that had a divergence."""
    x, noise = np.random.default_rng(0).normal(size=(2, 240))
    rows = np.arange(240)
    data = pd.DataFrame(
        {"x": x, "z": x + noise / 5, "g": rows // 12, "h": rows % 4, "arm": rows % 2}
    )
    classes = set(br.default_prior(formula, data.assign(y=rows % 2), family)["class"])
    prior = [br.set_prior(PRIORS[name], name) for name in sorted(classes)]
    truth = br.brm(
        formula,
        data.assign(y=rows % 2),
        family,
        prior,
        sample_prior="only",
        chains=1,
        iter=2 * fits,
        seed=1,
    )
    labels = [key.label for key in truth.model.keys] + [
        x for x in truth.variables() if x.startswith("r_")
    ][:1]
    found, divergent = [], 0
    for j, y in enumerate(truth.posterior_predict(seed=1)):
        fit = br.brm(formula, data.assign(y=y), family, prior, seed=j, chains=2)
        draws = fit.matrix(labels)[:: fit.ndraws() // _DRAWS][:_DRAWS]
        found.append((draws < truth.matrix(labels)[j]).sum(axis=0))
        divergent += fit.draws.sample_stats["diverging"].any()
    return pd.DataFrame(found, columns=labels), divergent / fits


if __name__ == "__main__":
    warnings.simplefilter("ignore", br.ConvergenceWarning)
    fits, p_values = int(sys.argv[1]) if sys.argv[1:] else 500, []
    for name, model in MODELS.items():
        table, divergent = ranks(*model, fits)
        own = table.apply(
            lambda x: (
                stats.chisquare(np.bincount(x * _BINS // (_DRAWS + 1), minlength=_BINS)).pvalue
            )
        )
        p_values += list(own)
        print(
            f"{name:<34} lowest p of {len(own)}: {own.min():.3f} ({own.idxmin()}),",
            f"divergences in {divergent:.0%}",
            flush=True,
        )
    adjusted = min(min(p_values) * len(p_values), 1)
    print(f"{fits} fits each. Adjusted for {len(p_values)} tests, the lowest p is {adjusted:.3f}.")
    sys.exit(adjusted < 0.01)

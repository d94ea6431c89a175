"""Cross-validation and design analysis, beside brms and a loop over Bambi."""

import tempfile
from pathlib import Path

import models
from timing import heading, prepare, report, run, run_r, seconds_in

STUDIES, OF_BAMBI = 500, 20
EPILEPSY = models.CASES["epilepsy"]
# Each tool has fitted the model once before its clock starts, so its compile caches are warm.
COMMON = f"""
import sys, time, warnings, numpy as np, pandas as pd
warnings.simplefilter("ignore")
data, formula = pd.read_csv("data.csv"), {EPILEPSY.formulas[0]!r}
plan = pd.DataFrame({{"arm": [0, 1] * 30, "y": 0.0}})
def timed(task):
    start = time.perf_counter()
    task()
    print("seconds", time.perf_counter() - start)
"""
OURS = f"""
import bayesreg as br
timed(br.brm(formula, data, "poisson", seed=1).kfold)
texts = ["normal(0.3, 0.3)", "normal(0, 1)", "gamma(20, 20)"]
beliefs = br.set_prior(texts, ["b", "Intercept", "sigma"])
world = br.brm("y ~ arm", plan, prior=beliefs, sample_prior="only", seed=1)
br.brm("y ~ arm", plan.assign(y=range(60)), prior=beliefs)
timed(lambda: world.design_analysis("arm > 0", nsim={STUDIES}))
"""
BAMBI = f"""
import bambi
from scipy.special import logsumexp
from sklearn.model_selection import KFold
options = dict(inference_method="nutpie", chains=4, progressbar=False, quiet=True)
def fold(train, test):
    model = bambi.Model(formula, data.iloc[train], family="poisson")
    draws = model.compute_log_likelihood(model.fit(**options), data.iloc[test], inplace=False)
    return logsumexp(draws["log_likelihood"]["y"], axis=(0, 1))
def study(generator):
    y = generator.normal(generator.normal(0.3, 0.3) * plan.arm)
    return (bambi.Model("y ~ arm", plan.assign(y=y)).fit(**options)["posterior"]["arm"] > 0).mean()
fold(range(len(data)), range(4))
timed(lambda: [fold(*rows) for rows in KFold(10, shuffle=True, random_state=0).split(data)])
study(generator := np.random.default_rng(1))
timed(lambda: [study(generator) for _ in range({OF_BAMBI})])
"""
IN_R = """
fit <- brm({formula}, read.csv("{data}"), poisson(), cores = 2, backend = "cmdstanr", refresh = 0)
cat("\\nseconds", system.time(kfold(fit, cores = 2, refresh = 0))[3], "\\n")
"""


def main(scratch: Path) -> None:
    EPILEPSY.data().to_csv(scratch / "data.csv", index=False)
    ours, theirs = (
        seconds_in(run(COMMON + side, scratch / "caches", scratch).output) for side in (OURS, BAMBI)
    )
    heading("Bambi")
    report("Ten-fold cross-validation, epilepsy", [(ours[0], theirs[0])], 5)
    report(
        f"{STUDIES} two-group studies, Bambi's from {OF_BAMBI}",
        [(ours[1], theirs[1] * STUDIES / OF_BAMBI)],
        10,
    )
    if output := run_r(IN_R.format(formula=EPILEPSY.formulas[0], data=scratch / "data.csv")):
        heading("brms")
        report("Ten-fold cross-validation, epilepsy", [(ours[0], seconds_in(output)[0])], 5)


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

"""What users wait for besides sampling: further fits, cached fits and large data."""

import json
import shutil
import tempfile
from pathlib import Path

from timing import ROOT, heading, prepare, report, run, run_r, seconds_in

OURS = """
import bayesreg as br

def fit(formula, data, scale=None):
    prior = scale and br.set_prior(f"normal(0, {scale})")
    return br.brm(formula, data, prior=prior, seed=1).idata
"""
BAMBI = """
import bambi

def fit(formula, data, scale=None):
    priors = scale and {"common": bambi.Prior("Normal", mu=0, sigma=scale)}
    model = bambi.Model(formula, data, priors=priors)
    return model.fit(chains=4, inference_method="nutpie", random_seed=1, progressbar=False, quiet=True)
"""
IRIS = """
import pandas as pd
iris = pd.read_csv("bayesreg/datasets/iris.csv").rename(columns=lambda name: name.replace(".", ""))
fit("SepalLength ~ 0 + Species", iris)
"""
FURTHER = """
import time, numpy as np
for rows, columns in [(200, 2), (90, 3), (400, 4)]:
    generator = np.random.default_rng(rows)
    data = pd.DataFrame(generator.normal(size=(rows, columns))).add_prefix("x")
    formula = "y ~ " + " + ".join(data)
    data["y"] = data.sum(axis=1) + generator.normal(size=rows)
    start = time.perf_counter()
    fit(formula, data, scale=columns)
    print("seconds", time.perf_counter() - start)
"""
FURTHER_IN_R = """
fit <- function(...) rstanarm::stan_glm(..., seed = 1, refresh = 0)
first <- fit(Sepal.Length ~ 0 + Species, data = iris)
for (size in list(c(200, 2), c(90, 3), c(400, 4))) {
  data <- as.data.frame(matrix(rnorm(prod(size)), size[1]))
  data$y <- rowSums(data) + rnorm(size[1])
  cat("seconds", system.time(fit(y ~ ., data = data, prior = rstanarm::normal(0, size[2])))[3], "\\n")
}
"""
# Prints seconds for ours and for NumPy's, and the peak of what the fit allocates over the data's size.
MILLION = """
import json, sys, time, tracemalloc, numpy as np, bayesreg as br
sys.path.append("benchmarks")
import models
case = models.CASES["large Gaussian"]
data = case.data()
br.brm(case.formulas[0], data.head(100))
matrix, pairs = np.c_[np.ones(len(data)), data.drop(columns="y")], []
for _ in range(3):
    times = [time.perf_counter()]
    for task in (lambda: br.brm(case.formulas[0], data), lambda: np.linalg.lstsq(matrix, data.y)):
        task()
        times.append(time.perf_counter())
    pairs.append(np.diff(times).tolist())
tracemalloc.start()
br.brm(case.formulas[0], data)
print(json.dumps([pairs, tracemalloc.get_traced_memory()[1] / data.memory_usage().sum()]))
"""
# Prints seconds for gradients and for their bare matrix products, and the peak memory of a short fit.
SCALING = """
import json, sys, timeit, tracemalloc, warnings, numpy as np, bayesreg as br
from bayesreg.evidence.joint_density import joint_density
sys.path.append("benchmarks")
import models
warnings.simplefilter("ignore")
formula, results = models.CASES["large logistic"].formulas[0], []
br.brm(formula, models.simulated(500, 20, 0.3, binary=True), "bernoulli")
for rows in (20_000, 200_000):
    data = models.simulated(rows, 20, 0.3, binary=True)
    tracemalloc.start()
    fit = br.brm(formula, data, "bernoulli", iter=40, chains=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with joint_density(fit, False) as density:
        matrix, points = np.asfortranarray(data, float), np.zeros((20, 21))
        tasks = lambda: density(points), lambda: [(matrix @ point) @ matrix for point in points]
        results.append([*(min(timeit.repeat(task, number=1, repeat=7)) for task in tasks), peak])
print(json.dumps(results))
"""

CACHED = """
import bayesreg as br
iris = br.datasets.iris()
priors = [
    br.set_prior("normal(5.8433333, 0.8280661)", coef=[f"Species{s}" for s in iris.Species.unique()]),
    br.set_prior("student_t(3, 0, 2.5)", class_="sigma", lb=0),
]
for name, prior in {"default": None, "new": priors}.items():
    fit = br.brm("Sepal.Length ~ 0 + Species", iris, prior=prior, sample_prior=True,
                 file=f"fits/iris-{name}-priors")
    print(fit.fixef(), fit.summary())
print(fit.hypothesis(["Speciesvirginica > Speciessetosa", "Speciesvirginica > 1.5 + Speciessetosa"]))
import sys
assert not {"pymc", "pytensor", "numba", "nutpie._lib", "bambi"} & set(sys.modules)
"""


def main(scratch: Path) -> None:
    warm = scratch / "caches"
    run(BAMBI + IRIS + FURTHER, warm)  # leaves Bambi's caches warm for these models too
    ours, of_bambi = (seconds_in(run(side + IRIS + FURTHER, warm).output) for side in (OURS, BAMBI))
    for peer, theirs in {
        "Bambi": of_bambi,
        "rstanarm": seconds_in(run_r(FURTHER_IN_R) or ""),
    }.items():
        if theirs:
            heading(peer)
            report(
                "Further fit: other predictors, data, prior scale",
                [*zip(ours, theirs, strict=True)],
                4,
            )

    heading("lstsq")
    pairs, memory = json.loads(run(MILLION, warm).output)
    report("Gaussian, 1,000,000 x 20", pairs, 1 / 5)
    print(f"Its peak memory is {memory:.2g} times the data.")
    small, large = json.loads(run(SCALING, warm).output)
    growth = "the time of a gradient {:.3g}x, of its matrix products {:.3g}x, and memory {:.3g}x"
    print(
        "Ten times the rows raise",
        growth.format(*(b / a for a, b in zip(small, large, strict=True))),
    )

    heading("import")
    shutil.copytree(ROOT / "fits", scratch / "fits")
    reads = [
        (run(CACHED, warm, scratch).seconds, run("import pandas, xarray", warm).seconds)
        for _ in range(9)
    ]
    report("Cached iris analysis, beside importing pandas, xarray", reads, 1 / 1.8)


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

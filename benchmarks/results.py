"""Tables, predictions, criteria, effects and plots of a fit, beside brms."""

import tempfile
from pathlib import Path

import models
from timing import has_brms, heading, prepare, report, run, run_r, seconds_in

# In Python and in R, with the target. Plots are drawn to a PNG file of the same size.
TASKS = {
    "summary": ("fit.summary()", "summary(fit)", 2),
    "ranef": ("fit.ranef()", "ranef(fit)", 2),
    "posterior_epred": ("fit.posterior_epred()", "posterior_epred(fit)", 2),
    "posterior_predict": ("fit.posterior_predict()", "posterior_predict(fit)", 2),
    "log_lik": ("fit.log_lik()", "log_lik(fit)", 2),
    "loo": ("fit.loo()", "loo(fit)", 2),
    "waic": ("fit.waic()", "waic(fit)", None),
    "bayes_R2": ("fit.bayes_R2()", "bayes_R2(fit)", None),
    "conditional_effects": ("fit.conditional_effects()", "conditional_effects(fit)", 2),
    "conditional_effects, drawn": (
        "drawn(fit.conditional_effects().plot())",
        "drawn(plot(conditional_effects(fit), ask = FALSE))",
        2,
    ),
    "pp_check, drawn": ("drawn(fit.pp_check())", "drawn(print(pp_check(fit)))", 2),
    "pp_check of a statistic, drawn": (
        "drawn(fit.pp_check('stat', ndraws=4000))",
        "drawn(print(pp_check(fit, 'stat')))",
        2,
    ),
    "emmeans and pairs": (
        "fit.emmeans('{factor}').pairs().to_frame()",
        "summary(pairs(emmeans::emmeans(fit, '{factor}')))",
        None,
    ),
    "avg_slopes": (
        "fit.avg_slopes('{number}')",
        "marginaleffects::avg_slopes(fit, variables = '{number}')",
        None,
    ),
}
PREDICTORS = {
    "epilepsy": {"factor": "trt", "number": "zBase"},
    "VerbAgg": {"factor": "btype", "number": "Anger"},
}
OURS = """
import statistics, timeit, warnings, pandas as pd, matplotlib.pyplot as plt, bayesreg as br
warnings.simplefilter("ignore")
def drawn(figure):
    figure.savefig("plot.png", dpi=100)
    plt.close(figure)
fit = br.brm({formula!r}, pd.read_csv("data.csv"), {family!r}, seed=1)
def timed(task):
    print("seconds", statistics.median(timeit.repeat(task, number=1, repeat=4)[1:]))
"""
THEIRS = """
drawn <- function(code) {{ png(tempfile(), 540, 360, res = 100); force(code); dev.off() }}
fit <- brm({formula}, read.csv("{data}"), "{family}", cores = 2, backend = "cmdstanr", refresh = 0)
timed <- function(task) cat("seconds", median(replicate(4, system.time(task())[3])[-1]), "\\n")
"""
LARGE_LOO = """
import time, numpy as np, bayesreg as br
generator = np.random.default_rng(0)
x = generator.normal(size=100_000)
fit = br.brm("y ~ x", {"x": x, "y": generator.normal(x)}, seed=1)
start = time.perf_counter()
fit.loo()
print("seconds", time.perf_counter() - start)
"""


def main(scratch: Path) -> None:
    for name, columns in PREDICTORS.items() if has_brms() else ():
        case, data = models.CASES[name], scratch / "data.csv"
        case.data().to_csv(data, index=False)
        about = {"formula": case.formulas[0], "family": case.family, "data": data}
        ours, theirs = OURS.format(**about), THEIRS.format(**about)
        for in_python, in_r, _ in TASKS.values():
            ours += f"timed(lambda: {in_python.format(**columns)})\n"
            theirs += f"timed(function() {in_r.format(**columns)})\n"
        times = seconds_in(run(ours, scratch / "caches", scratch).output), seconds_in(run_r(theirs))
        heading("brms")
        for (task, (*_, target)), *pair in zip(TASKS.items(), *times, strict=True):
            report(f"{task}, {name}", [pair], target)
    done = run(LARGE_LOO, scratch / "caches")
    print(
        f"\nloo on 100,000 rows takes {seconds_in(done.output)[0]:.0f} s. The whole process peaks at "
        f"{done.megabytes:.0f} MB, and the limit is 2,000."
    )


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

"""One tool on one model, in a process of its own: `peers.py <task> <folder> <seed> ...`.

Each prints a line for each seed: seconds from a compiled model to draws in arrays, the lowest bulk
ESS outside the group effects, and the divergences. Imports are in the functions, as they are timed.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd


def bayesreg(case: dict, data: pd.DataFrame, seed: int) -> tuple[float, float, int]:
    import bayesreg as br

    return measured(lambda: br.brm(br.bf(*case["formulas"]), data, case["family"], seed=seed))


def measured(make_fit) -> tuple[float, float, int]:
    from bayesreg.sampling import run

    seconds = {}

    def timed(name: str) -> None:
        function = getattr(run, name)

        def call(*arguments: object) -> object:
            start, result = time.perf_counter(), function(*arguments)
            seconds[name] = time.perf_counter() - start
            setattr(run, name, function)
            return result

        setattr(run, name, call)

    timed("sample")
    timed("kernel_for")
    fit = make_fit()
    sizes = fit.diagnostics.ess_bulk[
        [key.label for key in fit.model.keys if key.class_ != "Intercept"]
    ]
    return (
        seconds["sample"] - seconds["kernel_for"],
        sizes.min(),
        fit.draws.sample_stats["diverging"].sum(),
    )


def bambi_model(case: dict, data: pd.DataFrame):
    """With brms's default priors, so that the posterior is the same."""
    import bambi
    import numpy as np
    import pymc

    def prior(name: str, kind: str = "StudentT", **more: object) -> bambi.Prior:
        nu, mu, sigma = case["priors"].get(name, (3, 0, 1))
        return bambi.Prior(
            kind, nu=nu, sigma=sigma, **({"mu": mu} if kind == "StudentT" else {}), **more
        )

    formulas, flat = case["bambi"] or case["formulas"], bambi.Prior("Flat")
    priors = {
        "common": flat,
        "Intercept": prior("Intercept"),
        "sigma": prior("sigma", "HalfStudentT"),
    }
    priors["group_specific"] = bambi.Prior("Normal", mu=0, sigma=prior("sd", "HalfStudentT"))
    family = case["family"].replace("negbinomial", "negativebinomial")
    priors["alpha"] = (
        bambi.Prior("Gamma", alpha=0.01, beta=0.01)
        if family == "weibull"
        else bambi.Prior("InverseGamma", alpha=0.4, beta=0.3)
    )
    if len(formulas) > 1:
        priors["sigma"] = {"common": flat, "Intercept": prior("sigma_Intercept")}
    if case["family"] == "cumulative":
        response = formulas[0].partition(" ")[0]
        data = data.assign(**{response: pd.Categorical(data[response], ordered=True)})
        start = np.linspace(-1, 1, data[response].nunique() - 1)
        ordered = pymc.distributions.transforms.ordered
        priors["threshold"] = prior("Intercept", transform=ordered, initval=start)
    wanted = {
        "gaussian": "sigma",
        "weibull": "alpha",
        "negativebinomial": "alpha",
        "cumulative": "threshold",
    }.get(family)
    priors = {
        name: x
        for name, x in priors.items()
        if name in ("common", "group_specific", "Intercept", wanted)
    }
    link = {"mu": "identity", "sigma": "log"} if len(formulas) > 1 else None
    return bambi.Model(bambi.Formula(*formulas), data, family=family, priors=priors, link=link)


def pymc_model(case: dict, data: pd.DataFrame):
    """Bambi's, or where it cannot express the model, as one would write it."""
    import pymc as pm

    if case["bambi"] is not None:
        (model := bambi_model(case, data)).build()
        return model.backend.model
    _, centre, scale = case["priors"]["Intercept"]
    with pm.Model() as model:
        intercept = pm.StudentT("Intercept", nu=3, mu=centre, sigma=scale)
        if "se" in data:
            sd, z = pm.HalfStudentT("sd", nu=3, sigma=scale), pm.Normal("z|", shape=len(data))
            pm.Normal("y", intercept + sd * z, data.se.to_numpy(), observed=data.y)
            return model
        level, days = pd.factorize(data.Subject)[0], data.Days.to_numpy()
        sds = pm.HalfStudentT.dist(nu=3, sigma=scale, shape=2)
        factor, _, _ = pm.LKJCholeskyCov("cov", n=2, eta=1, sd_dist=sds)
        effects = factor @ pm.Normal("z|", shape=(2, level.max() + 1))
        mean = (
            intercept
            + pm.Flat("b") * (days - days.mean())
            + effects[0, level]
            + effects[1, level] * days
        )
        pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=scale), observed=data.Reaction)
    return model


def _measured(draws) -> tuple[float, int]:
    import arviz

    posterior = draws["posterior"].to_dataset()
    names = [x for x in posterior if ("|" not in x or x.endswith("sigma")) and not x.endswith("__")]
    sizes = arviz.ess(posterior[[name for name in names if name not in ("cov", "cov_corr")]])
    if "cov_corr" in names:
        sizes["cov_corr"] = arviz.ess(posterior["cov_corr"][..., 0, 1].to_numpy())
    return min(x.min().item() for x in sizes.values()), draws["sample_stats"][
        "diverging"
    ].sum().item()


def result(case: dict, data: pd.DataFrame, seed: int) -> tuple[float, float, int]:
    """As a user of Bambi or PyMC would call it."""
    options, start = (
        {"chains": 4, "random_seed": seed, "progressbar": False, "quiet": True},
        time.perf_counter(),
    )
    if case["bambi"] is not None:
        draws = bambi_model(case, data).fit(inference_method="nutpie", **options)
    else:
        import pymc

        draws = pymc.sample(model=pymc_model(case, data), nuts_sampler="nutpie", **options)
    return time.perf_counter() - start, *_measured(draws)


def _by_nutpie(adaptation: str):
    compiled = []

    def sample(case: dict, data: pd.DataFrame, seed: int) -> tuple[float, float, int]:
        import nutpie

        if not compiled:
            model = pymc_model(case, data)
            # As Bambi does, it keeps no mean for each row.
            kept = [
                x.name
                for x in model.unobserved_RVs
                if x.name not in ("mu", "p") and (x.name != "sigma" or not x.ndim)
            ]
            compiled.append(nutpie.compile_pymc_model(model, var_names=kept))
        options = {"chains": 4, "tune": 1000, "draws": 1000, "seed": seed, "adaptation": adaptation}
        print("ready", flush=True)
        start = time.perf_counter()
        sampler = nutpie.sample(
            compiled[0], progress_bar=False, blocking=False, save_warmup=False, **options
        )
        sampler._sampler.wait(
            None
        )  # the draws are in arrays now, and labelling them is not counted
        return time.perf_counter() - start, *_measured(sampler.wait())

    return sample


TASKS = {
    "bayesreg": bayesreg,
    "result": result,
    "nutpie": _by_nutpie("diag"),
    "low-rank": _by_nutpie("low_rank"),
}

if __name__ == "__main__":
    task, folder, *seeds = sys.argv[1:]
    case, data = (
        json.loads(Path(folder, "case.json").read_text()),
        pd.read_feather(Path(folder, "data")),
    )
    for seed in seeds:
        print("measured", *TASKS[task](case, data, int(seed)), flush=True)

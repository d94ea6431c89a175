"""Formulas, priors and hypotheses that are random, oversized or meant to run as code."""

import io
import json
import time
import warnings
from collections import Counter
from contextlib import suppress
from itertools import count

import h5py
import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.design.evaluation import _TABLE
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.priors.distributions import DISTRIBUTIONS
from bayesreg.store.sealed_file import read_sealed, write_sealed

NUMBERS = ["0", "1", "2", "3", "-1", ".5", "1e-3", "1e308", "1e999", "1e-320", "5L", "1000"]
CONSTANTS = [
    *NUMBERS,
    "pi",
    "Inf",
    "TRUE",
    "F",
    "'a'",
    "''",
    "'cr'",
    "'cc'",
    "c()",
    "c(1, 2, 4)",
    "1:3",
    "contr.sum",
]
COLUMNS = ["x", "z", "g", "k", "l", "o", "y", "`a b`"] * 4 + [".", "Intercept", "sum"]
PARAMETERS = ["x", "z", "gb", "gc", "Intercept"] * 5 + ["sigma", "b_x", "x:z", "r_g[a,x]"]
OPERATORS = [*"++++--**/^::<>&|=~", "%in%", "%%", "%/%", "**", "==", "!=", "<=", "||", "&&"]
SPECIAL = [
    "offset",
    "gr",
    "weights",
    "trials",
    "se",
    "cens",
    "trunc",
    "rate",
    "mi",
    "mvbind",
    "cbind",
]
TERMS = {
    "s": ["k", "bs", "by"],
    "t2": ["k", "bs", "by"],
    "gp": ["k", "c", "by", "iso", "scale"],
    "mo": ["id"],
    "me": ["sdx", "gr"],
    "mi": ["idx"],
    "cs": ["expr"],
    "ar": ["gr", "p", "cov"],
    "arma": ["gr", "p", "q"],
    "1 | gr": ["by", "cov", "cor"],
    "x | mm": ["weights", "scale"],
}
SHRINKAGE = {"horseshoe": 5, "R2D2": 4}
KEYWORDS = ["x", "df", "degree", "knots", "levels", "labels", "ref", "base", "raw", "center"]
KEYWORDS += ["scale", "lb", "ub", "cor", "id", "sigma", "learn"]
NOISE = [*"()`'\"\\,|~[]{}$#;%.eL0 \n\t\0", "::", "é", "\u0301", "²", "٣", "\udc80", "😀"]
FAMILIES = ["gaussian"] * 6 + ["poisson", "binomial", "bernoulli", "cumulative", "categorical"]


def frame():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 12))
    return pd.DataFrame({"y": x + noise, "x": x, "z": z, "a b": z**2, "l": z > 0}).assign(
        g=[*"abc"] * 4, k=[1, 2, 3, 4] * 3, o=pd.Categorical([*"uuvvww"] * 2, ordered=True)
    )


def expression(random, names, depth):
    def inner():
        return expression(random, names, depth - 1)

    kind = random.random()
    if depth <= 0 or kind < 0.3:
        return random.choice(names if random.random() < 0.55 else CONSTANTS)
    if kind < 0.55:
        return f"{inner()} {random.choice(OPERATORS)} {inner()}"
    if kind < 0.65:
        return f"{random.choice(['', '', '-', '!', 'I', 'I'])}({inner()})"
    arguments = [random.choice([inner(), random.choice(names)])] + [
        f"{random.choice(KEYWORDS)} = " * (random.random() < 0.2) + inner()
        for _ in range(random.choice([0, 0, 1, 1, 2, 3]))
    ]
    return f"{random.choice([*_TABLE, *SPECIAL])}({', '.join(arguments)})"


def mangled(random, text):
    while random.random() < 0.15:
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(["", *NOISE]) + text[at + random.randrange(3) :]
    return text


def _special_term(random):
    name = random.choice([*TERMS])
    arguments = [
        expression(random, COLUMNS, 1) if random.random() < 0.2 else random.choice(COLUMNS)
        for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3]))
    ] + [
        f"{keyword} = {expression(random, [*COLUMNS[:7], *'3456'], random.randrange(2))}"
        for keyword in TERMS[name]
        if random.random() < 0.25
    ]
    return f"({name}({', '.join(arguments)}))"


def _formula(random):
    def part():
        if random.random() < 0.3:
            return _special_term(random) + random.choice(["", "", ":x", " * g", " + mo(k)"])
        return expression(random, COLUMNS, random.randrange(4))

    addition = f"{random.choice('yk')} | {random.choice(SPECIAL)}({part()})"
    left = random.choice(["y"] * 5 + ["k", "l", "o", part(), addition])
    return f"{left} ~ {part()}" + random.choice(
        ["", "", f" + ({part()} | g)", f" + (1 | {part()})"]
    )


def _prior(random):
    name = random.choice([*DISTRIBUTIONS, *SHRINKAGE, "constant", "lkj"])
    size = len(DISTRIBUTIONS[name].arguments) if name in DISTRIBUTIONS else 1
    size = random.randrange(SHRINKAGE[name]) if name in SHRINKAGE else size
    each = (expression(random, [*NUMBERS, "min_Y"], random.randrange(3)) for _ in range(size))
    return f"{name}({', '.join(each)})"


def _hypothesis(random):
    left, right = (expression(random, PARAMETERS, random.randrange(4)) for _ in range(2))
    more = f" {random.choice('&|<')} {_hypothesis(random)}" if random.random() < 0.2 else ""
    return f"{left} {random.choice(['<', '>', '>=', '='])} {right}{more}"


def fuzz(folder, random, seconds=np.inf, times=np.inf):
    data, counts, escaped = frame(), Counter(), {}
    fit = br.brm("y ~ x + z + g", data, prior=br.set_prior("normal(0, 2)"), seed=1)

    def use_formula(text):
        assert parse(deparse(parse(text))) == parse(text)
        br.default_prior(text, data, random.choice(FAMILIES))

    def use_curve(text):
        br.default_prior(br.bf(f"y ~ a * {text}", "a ~ 1", nl=True), data)

    def use_prior(text):
        bound = random.choice([None] * 4 + [expression(random, NUMBERS, 1)])
        prior = br.set_prior(text, random.choice(["b", "Intercept", "sigma"]), lb=bound)
        br.validate_prior(prior, "y ~ x", data)

    kinds = [("formulas", _formula, use_formula)] * 2 + [
        ("curves", lambda random: expression(random, [*COLUMNS, "a"], 3), use_curve),
        ("priors", _prior, use_prior),
        ("hypotheses", _hypothesis, lambda text: repr(fit.hypothesis(text))),
    ]
    end = time.process_time() + seconds
    for number in count():
        if number >= times or time.process_time() > end:
            break
        kind, make, use = random.choice(kinds)
        text = mangled(random, make(random))
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                use(text)
                outcome = "accepted"
            except br.BayesregError:
                outcome = "refused"
            except Exception as error:
                outcome = "escaped"
                escaped.setdefault(repr(error)[:100], []).append(text)
        is_noisy = any(not issubclass(each.category, br.BayesregWarning) for each in caught)
        counts[f"{kind} {outcome}{', with a warning from a library' * is_noisy}"] += 1
    shortest = [f"{len(x)} x {error}: {min(x, key=len)!a}" for error, x in escaped.items()]
    assert not shortest, "\n".join([str(counts), *shortest])
    return counts


def oversized_calls():
    """By name: what the error must say, and the call."""
    small, wide = frame(), {name: [0.0, 1.0] for name in ["y", *(f"x{j}" for j in range(3000))]}
    wide, tall = pd.DataFrame(wide), pd.DataFrame({"y": 0.0, "k": np.arange(2 * 10**6) % 9000})
    formulas = {
        "length": ("characters", "x + " * 10**6 + "x", small),
        "nesting": ("nested", "(" * 5000 + "x" + ")" * 5000, small),
        "terms": ("lower interactions", ".^9", wide),
        "repeats": ("each part once", ". + " * 3000 + "x1", wide),
        "columns": ("limit is 10,000", "factor(x):factor(y):factor(z):factor(`a b`)", small),
        "bases": ("limit is 10,000", " + ".join(f"bs(x + {j}, 1000)" for j in range(999)), small),
        "knots": ("1,000 knots", "ns(x, knots = 2:99999, Boundary.knots = c(-9, 1e5))", small),
        "constants": ("250,000 constants", f"I(x %in% c({'1:1e5, ' * 2000}1))", small),
    }
    return {
        **{
            name: (message, lambda right=right, data=data: br.model_matrix(f"y ~ {right}", data))
            for name, (message, right, data) in formulas.items()
        },
        "matrix": ("GB of memory.*fewer", lambda: br.model_matrix("y ~ factor(k)", tall)),
        "basis": ("GB of memory.*df", lambda: br.model_matrix("y ~ ns(k, 999)", tall)),
        "comparisons": (
            "1,000 comparisons",
            lambda: br.hypothesis(small[["x"]], "x = " * 5000 + "x"),
        ),
        "iterations": ("GB of memory.*Lower iter", lambda: br.brm("y ~ x", small, iter=10**12)),
        "chains": ("GB of memory.*chains", lambda: br.brm("y ~ x", small, chains=10**9, init={})),
    }


def oversized(folder, random):
    """Run it under a cap, such as `ulimit -v 2000000`."""
    counts = Counter()
    for name, (message, call) in oversized_calls().items():
        began = time.process_time()
        with pytest.raises(br.BayesregError, match=message):
            call()
        counts[f"{name}: refused in {time.process_time() - began:.2f} s"] += 1
    return counts


def payloads(witness):
    """Python that creates the file, as an expression and as a line that breaks out of a comment."""
    code = f"open({str(witness)!r}, 'w').close()"
    return [code, f"x\n{code}\n#"]


def _strings(value):
    if isinstance(value, dict):
        value = [*value.values()]
    if isinstance(value, list):
        return {text for each in value for text in _strings(each)}
    return {value} if isinstance(value, str) and value else set()


def forge(folder, random, refits=True):
    """Put code in place of each text of a saved fit, with a valid checksum, and use the fit."""
    path, witness, counts = folder / "fit.nc", folder / "witness", Counter()
    formula = br.bf("y | weights(k) ~ scale(x) + o + (x | g)", "sigma ~ z")
    prior = br.set_prior("normal(0, 1)", dpar=["", "sigma"], tag="slopes")
    br.brm(formula, frame(), "student", prior, sample_prior="only", iter=20, file=path)
    content = read_sealed(path)
    with h5py.File(io.BytesIO(content)) as file:
        description = file["bayesreg/description"][...].tobytes().decode()
    uses = [repr, br.prior_summary, br.posterior_predict, br.log_lik]
    uses += [br.to_pymc, lambda fit: fit.update(sample_prior="no", silent=2)] * refits
    write_sealed(path, _with_description(content, description))
    for use in uses:  # each works where nothing is forged
        use(br.load(path))
    for text in sorted(_strings(json.loads(description))):
        for payload in payloads(witness):
            forged = description.replace(json.dumps(text), json.dumps(payload))
            assert forged != description
            write_sealed(path, _with_description(content, forged))
            outcome = "refused on loading"
            with suppress(Exception):  # how a forgery fails does not matter here
                fit, outcome = br.load(path), "loaded and used"
                for use in uses:
                    with suppress(Exception):
                        use(fit)
            assert not witness.exists(), text
            counts[f"{outcome}; no code ran"] += 1
    return counts


def _with_description(content, description):
    changed = io.BytesIO(content)
    with h5py.File(changed, "r+") as file:
        group, array = file["bayesreg"], np.frombuffer(description.encode(), np.uint8)
        group["description"].dims[0].detach_scale(group["byte"])
        del group["description"], group["byte"]
        group["description"] = array
        group.create_dataset("byte", array.shape, "f4").make_scale("byte")
        group["description"].dims[0].attach_scale(group["byte"])
    return changed.getvalue()

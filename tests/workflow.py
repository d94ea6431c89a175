"""Fits with the same draws as those that brms, loo, emmeans and marginaleffects were given."""

import json
import warnings
from functools import cache

import numpy as np
import pandas as pd
from support import ROOT, multilevel, planted_fit

import bayesreg as br

RECORDED = json.loads((ROOT / "tests/recorded/workflow.json").read_text(encoding="utf-8"))
ODD = "<b>x</b> $a_b$"


@cache
def recorded_fit(name):
    case, data = RECORDED["fits"][name], pd.DataFrame(RECORDED["data"])
    data["o"] = pd.Categorical(data.o, ordered=True)
    noise = np.array(RECORDED["noise"]).T.reshape(-1, 2, 300)
    values = {
        label: at + 0.15 * own
        for (label, at), own in zip(case["centres"].items(), noise, strict=False)
    }
    with warnings.catch_warnings(action="ignore", category=br.DataWarning):  # of the ordered factor
        return planted_fit(br.bf(*case["formulas"]), data, case["family"], values)


def case_id(case):
    return " ".join(str(case.get(part) or "") for part in ("call", "fit", "specs", "options"))


@cache
def odd_fit():
    """With markup in the names of its response, predictors, levels and groups."""
    data = multilevel()
    levels = np.resize([f"_{ODD}", "50% & #1 \\ {a} | *b* [c]"], len(data))
    columns = {f"y {ODD}": data.y, ODD: data.x, f"f {ODD}": levels, f"g {ODD}": data.g + ODD}
    formula = f"`y {ODD}` ~ `{ODD}` + `f {ODD}` + (1 | `g {ODD}`)"
    return br.brm(formula, columns, prior=br.set_prior("normal(0, 5)"), seed=1)

"""Look at a model without fitting it."""

import pandas as pd

from bayesreg import arguments
from bayesreg.design.matrix import learn_design
from bayesreg.design.table import set_unused_level_rule
from bayesreg.errors import FormulaError
from bayesreg.formula.model_formula import as_formulas
from bayesreg.priors.table import PriorTable, prior_table
from bayesreg.specification.building import specify
from bayesreg.specification.reading import read_formulas


def model_matrix(formula: str, data: object, *, drop_unused_levels: bool = True) -> pd.DataFrame:
    """The population-level design matrix of the main formula, uncentred, under brms's names.

    Rows with missing values are dropped, and the others keep their index. `drop_unused_levels` is as
    in `brm`.
    """
    formulas = as_formulas(formula)
    if "mu" in formulas.nonlinear:
        raise FormulaError(
            "a non-linear formula has no design matrix. Its parameters' formulas do."
        )
    learned = set_unused_level_rule({}, arguments.flag("drop_unused_levels", drop_unused_levels))
    (read,), table = read_formulas([(formulas, None)], data, learned)
    design = learn_design(read.rights["mu"].population, table, formulas.cmc)
    return pd.DataFrame(design.matrix(table), table.rows.index, list(design.names))


def default_prior(
    formula: str,
    data: object,
    family: object = None,
    *,
    data2: object = None,
    knots: object = None,
    drop_unused_levels: bool = True,
) -> PriorTable:
    """Every parameter that can take a prior, with the prior that it has by default.

    The table can be edited and passed to `brm` as `prior`.
    """
    model, _ = specify(
        formula, data, family, None, data2, knots, drop_unused_levels=drop_unused_levels
    )
    return prior_table(list(model.default_priors.listed.values()))


def validate_prior(
    prior: object,
    formula: str,
    data: object,
    family: object = None,
    *,
    data2: object = None,
    knots: object = None,
    drop_unused_levels: bool = True,
) -> PriorTable:
    """The priors that `brm` would use: the defaults, with `prior` in their place."""
    model, _ = specify(
        formula, data, family, prior, data2, knots, drop_unused_levels=drop_unused_levels
    )
    return prior_table(model.prior_rows.with_effective_bounds())

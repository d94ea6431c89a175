"""From the arguments of `brm` and `update` to a checked request."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
from msgspec.structs import replace

from bayesreg import arguments
from bayesreg.design.table import Table
from bayesreg.errors import ArgumentError, FormulaError
from bayesreg.fitting import REFIT_RULES, Request
from bayesreg.formula.model_formula import (
    Formula,
    Formulas,
    Multivariate,
    as_formulas,
    as_multivariate,
    get_unset_options,
    over,
    response_of,
)
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.sides import has_dot, split, updated
from bayesreg.formula.syntax import Name
from bayesreg.sampling.settings import checked_execution, checked_settings
from bayesreg.specification.building import family_of
from bayesreg.specification.outcome import Outcome
from bayesreg.specification.specification import Specification
from bayesreg.store.sealed_file import fit_path
from bayesreg.terms import Serial
from bayesreg.terms.time_steps import learn_schedule

_STAN_ONLY = {
    *("save_pars", "save_all_pars", "save_ranef", "save_mevars", "save_model", "save_warmup"),
    *("stanvars", "stan_funs", "stan_model_args", "threads", "opencl", "normalize", "recompile"),
    *("future", "file_compress", "sparse"),
}


def request_of(
    model: Specification,
    rows: pd.DataFrame,
    any_seed: bool,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any],
) -> Request:
    options = {**defaults, **given}
    _refuse_unsupported(options, defaults)
    file, file_refit = options.pop("file"), options.pop("file_refit")
    execution = checked_execution(*map(options.pop, ("cores", "silent", "refresh")))
    return Request(
        model,
        rows,
        checked_settings(**options),
        any_seed,
        execution,
        None if file is None else fit_path(file),
        arguments.choice("file_refit", file_refit, REFIT_RULES),
    )


def _refuse_unsupported(options: dict[str, Any], known: Collection[str]) -> None:
    for name in options:
        if name in _STAN_ONLY:
            raise ArgumentError(f"{name} only has a meaning for brms and Stan. Delete it.")
        if name in ("adapt_delta", "max_treedepth"):
            raise ArgumentError(f'{name} belongs in control, as control={{"{name}": ...}}.')
    arguments.supported(options, [*known, "prior", "family"])
    if options["backend"] in ("cmdstanr", "rstan"):
        raise ArgumentError(f"backend={options['backend']!r} is a Stan backend. Delete it.")


def updated_formula(old: Specification, formula: str | None) -> str:
    if formula is None:
        each = tuple(Formula(_as_fitted(outcome)) for outcome in old.outcomes)
        # Residual correlations stay off, or else stay on if the families still allow them.
        return each[0] if len(each) == 1 else Multivariate(each, None if old.has_rescor else False)
    if len((whole := as_multivariate(formula)).responses) > 1:
        if any(has_dot(parse(line)) for line in formula.splitlines() if "~" in line):
            raise FormulaError("the formulas of several responses are updated whole, without '.'.")
        was_off = len(old.outcomes) > 1 and not old.has_rescor
        return Multivariate(
            whole.responses, False if whole.rescor is None and was_off else whole.rescor
        )
    if len(old.outcomes) > 1:
        raise FormulaError("the model has several responses, so pass all their formulas in mvbf().")
    return Formula(_update_formulas(old.outcome, as_formulas(formula), get_unset_options(formula)))


def _update_formulas(outcome: Outcome, new: Formulas, unset_options: Collection[str]) -> Formulas:
    """Fill in the dots of `new`, and take from `outcome` the parameters and options it omits."""
    base, expanded = _as_fitted(outcome), outcome.expanded
    inherited = {name for name, right in new.parts.items() if has_dot(parse(right))}
    inherited |= {"mu"} if "nl" in unset_options else set()
    nonlinear = {*new.nonlinear, *inherited.intersection(base.nonlinear)}

    def update_part(name: str, right: str) -> str:
        formula = updated(f"x ~ {expanded.parts.get(name, 1)}", f"~ {right}", name in nonlinear)
        return split(formula)[1].span.text

    merged = replace(
        new,
        main=updated(expanded.main, new.main, is_arithmetic="mu" in nonlinear),
        parts={name: update_part(name, right) for name, right in new.parts.items()},
        nonlinear=tuple(nonlinear),
        switches={
            name: switches
            for name in new.parts
            if (switches := base.switches.get(name, {}) | new.switches.get(name, {}))
        },
        **{name: getattr(base, name) for name in ("center", "cmc") if name in unset_options},
    )
    result = over(merged, base)
    # A non-linear parameter that no formula refers to any longer is dropped with its formula.
    candidates = _find_nonlinear_parameters(base) - new.parts.keys()
    while orphans := candidates.intersection(result.parts) - _find_nonlinear_parameters(result):
        result = replace(
            result,
            parts={name: x for name, x in result.parts.items() if name not in orphans},
            nonlinear=tuple(name for name in result.nonlinear if name not in orphans),
            switches={name: x for name, x in result.switches.items() if name not in orphans},
        )
    return result


def _find_nonlinear_parameters(formulas: Formulas) -> set[str]:
    rights = (
        split(formulas.main)[1] if name == "mu" else parse(formulas.parts[name])
        for name in formulas.nonlinear
    )
    names = {node.name for right in rights for node in right.walk() if isinstance(node, Name)}
    return names.intersection(formulas.parts)


def _as_fitted(outcome: Outcome) -> Formulas:
    """A "." in an old formula keeps the meaning that it had."""
    texts = outcome.formulas.main, *outcome.formulas.parts.values()
    return outcome.expanded if any(has_dot(parse(text)) for text in texts) else outcome.formulas


def updated_families(old: Specification, formula: str | None, family: object) -> object:
    """Those that are named anew, or else the fit's."""
    if formula is None:
        return [each.family for each in old.outcomes] if family is None else family
    responses = as_multivariate(formula).responses
    if len(responses) == 1:
        return family_of(formula, family, old.outcomes[0].family)
    if family is not None:
        return family
    known = {each.response.expression: each.family for each in old.outcomes}
    shared = old.outcomes[0].family if len(set(known.values())) == 1 else None
    families = []
    for each in responses:
        name = deparse(response_of(each.formulas) or parse(each.formulas.main))
        families.append(each.family or known.get(name, shared))
        if families[-1] is None:
            raise ArgumentError(f"the fit's responses differ in family, so name that of {name}.")
    return families


def inherit_dropped_rows(old: Specification, model: Specification, table: Table) -> Specification:
    """Return `model`, which was built from the rows of `old`, if it needs none that `old` dropped."""
    if not old.has_dropped_rows:
        return model
    old_series = [(term.time, term.groups) for term in old.of_kind(Serial)]
    for term in model.of_kind(Serial):
        (schedule,) = learn_schedule(table, term.time, term.groups).values()
        # Only evenly spaced times show where rows are missing.
        if (term.time, term.groups) not in old_series and "interval" not in schedule:
            raise ArgumentError(
                "the fit lacks the rows that it dropped, and the new autocorrelation term counts "
                "them as time steps. Pass the whole data as newdata=."
            )
    return replace(model, has_dropped_rows=True)


def data2_of(model: Specification) -> dict[str, pd.DataFrame]:
    """The matrices that it used, cut down to the levels in its data."""
    matrices: dict[str, pd.DataFrame] = {}
    for group in model.groups:
        if covariance := group.covariance:
            frame = pd.DataFrame(covariance.matrix, list(group.levels), list(group.levels))
            # Several grouping factors may use different levels of one matrix.
            matrices[covariance.name] = frame.combine_first(matrices.get(covariance.name, frame))
    return matrices

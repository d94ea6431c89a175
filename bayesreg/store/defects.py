"""Find the draws and criteria that bayesreg 0.1.0 got wrong in a saved fit of format 1 or 2.

Most data that it misread leave no trace in the fit. `changes` finds those, since the rows that are
read now differ from the saved ones.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesreg.design.levels import compute_level_key
from bayesreg.design.table import Table
from bayesreg.formula.parser import parse
from bayesreg.formula.syntax import Call, Chain, Name, Node
from bayesreg.kept import Kept
from bayesreg.record import Record
from bayesreg.specification.specification import Specification
from bayesreg.terms import Measured, Nonlinear, Serial, Shrinkage
from bayesreg.terms.latent import Latent

_CLIPPING = re.compile(r"ifelse|[fp]min|[fp]max|step|[<>]")
_LOG_OR_DIVISION = re.compile(r"log|inv\(|/")


def mark_defects(fit: Record) -> Record:
    """Return `fit` with the defects of its draws recorded, and its wrong criteria marked."""
    kept = tuple(
        result.mark_outdated(
            f"bayesreg 0.1.0 computed this {result.name}, and {reason}. Compute it again with "
            "add_criterion()."
        )
        if (reason := next(_find_criterion_defects(fit, result), ""))
        else result
        for result in fit.kept
    )
    is_posterior = fit.settings.sample_prior != "only"
    defects = [*_find_prior_defects(fit.model, fit.table)]
    defects += _find_likelihood_defects(fit.model, fit.table) if is_posterior else ()
    return replace(fit, kept=kept, defects=tuple(dict.fromkeys(defects)))


def _find_likelihood_defects(model: Specification, table: Table) -> Iterator[str]:
    if any(term.closed_gaps(table) for term in model.of_kind(Serial)):
        yield "counted a gap in a series as one time step"
    members = (group.levels for group in model.groups if group.membership)
    if any(len(set(map(compute_level_key, levels))) < len(levels) for levels in members):
        yield "made two levels of one value that had two dtypes in mm()"
    if any(_reaches_domain_edge(term, table) for term in model.of_kind(Nonlinear)):
        yield "rejected parameter values at which a non-linear formula had no finite gradient"


def _reaches_domain_edge(term: Nonlinear, table: Table) -> bool:
    """Whether the gradient may have been NaN. A truncated posterior itself does not show that."""
    form = term.arithmetic
    if "lgamma" in form or ("ifelse" in form and _LOG_OR_DIVISION.search(form)):
        return True
    bases, columns = list(_find_bases(parse(form))), term.arrays(table)
    names = {node.name for base in bases for node in base.walk() if isinstance(node, Name)}
    has_zero = any((columns[name] == 0).any() for name in names & columns.keys())
    return has_zero or bool(bases and _CLIPPING.search(form))


def _find_bases(form: Node) -> Iterator[Node]:
    """Yield the base of each power, and the argument of each function with a root in its derivative."""
    for node in form.walk():
        match node:
            case Chain(operators=("^",)) | Call(function="pow" | "sqrt" | "asin" | "acos"):
                yield node.children[0]


def _find_prior_defects(model: Specification, table: Table) -> Iterator[str]:
    stated_intercepts = {prior.key._replace(coef="") for prior in model.priors}
    for outcome in model.outcomes:
        # The default prior is too wide for its location to matter.
        if outcome.count_row_observations(table) is not None and any(
            any(term.means) and term.target.key("Intercept") in stated_intercepts
            for term in model.populations
            if outcome.has(term.target.slot)
        ):
            yield "put your Intercept prior at the predictors' unweighted means"
        if "weights" not in outcome.response.additions:
            continue
        weights = outcome.response.data(table, outcome.family, ["weights"])["weights"]
        if weights.any() and not weights.all():
            yield "let rows of weight 0 set the priors"
        if weights.mean() != 1 and any(
            term.settings.get("par_ratio") and outcome.has(term.target.slot)
            for term in model.of_kind(Shrinkage)
        ):
            yield "ignored weights() in the scale of the horseshoe prior"


def _find_criterion_defects(fit: Record, result: Kept) -> Iterator[str]:
    model, name = fit.model, result.name
    additions = {addition for outcome in model.outcomes for addition in outcome.response.additions}
    if name == "marglik":
        if model.of_kind(Measured):
            yield "included the density of the measurements under me()"
        return
    if name == "kfold" or (name == "loo" and result.options):
        yield "underestimated the density of outlying rows in its refits"
    if "weights" in additions:
        yield "did not treat weights() as repeated rows"
    if name.endswith("R2") and "cens" in additions:
        yield "treated censored values as observed"
    if name.endswith("R2") and "trials" in additions:
        yield "did not treat trials() as Bernoulli rows"
    if name != "bayes_R2" and (model.of_kind(Latent) or _has_level_with_one_row(fit)):
        yield "let each row's own latent value predict that row"


def _has_level_with_one_row(fit: Record) -> bool:
    codes = (group.labels_in(fit.table).codes for group in fit.model.groups)
    return any((np.bincount(level_codes) == 1).any() for level_codes in codes)

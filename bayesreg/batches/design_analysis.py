"""What a planned study would conclude, by simulating it many times."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Unpack

import msgspec
import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.batches.journal import fingerprint, run_with_journal
from bayesreg.batches.running import Sampling, refitting
from bayesreg.design.frames import Source
from bayesreg.design.table import columns_in
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError, ConvergenceWarning, listing, warn
from bayesreg.evidence.claims import Claim, read_claim
from bayesreg.evidence.hypothesis import hypothesis as tested
from bayesreg.evidence.sources import source_of
from bayesreg.fitting import Request, sampled
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import name_text
from bayesreg.formula.syntax import Name
from bayesreg.priors.statements import Prior, stated
from bayesreg.record import Record, checked_fit
from bayesreg.results.convergence import problems
from bayesreg.results.draws import ndraws
from bayesreg.results.predictions import posterior_predict
from bayesreg.sampling.settings import STUDY_STREAM, Execution, Settings
from bayesreg.specification.building import specify
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Special

# Those whose parameters keep their meaning in another data set.
_SIMULATED = ("non-linear formulas", "mixtures", "cs()", "shrinkage priors", Special.feature)


@dataclass(frozen=True, eq=False, repr=False)
class DesignAnalysis(display.Result):
    studies: pd.DataFrame
    """A row for each study and hypothesis, with whether it `Holds`, the `Truth` and `Estimate`
    of its quantity, its `Post.Prob`, whether it is `Accepted`, and whether the fit `Converged`."""
    go_above: float
    problems: list[str]

    def to_frame(self) -> pd.DataFrame:
        """Shares of studies, each with its Monte Carlo standard error."""
        rows = {}
        for label, own in self.studies.groupby("Hypothesis", sort=False):
            holds, accepted = own["Holds"], own["Accepted"]
            events = {
                "It holds": holds,
                "Accepted": accepted,
                "Accepted, if it holds": accepted[holds],
                "Accepted, if it does not": accepted[~holds],
                "Wrong, if accepted": ~holds[accepted],
                "Wrong, if not accepted": holds[~accepted],
            }
            for name, event in events.items():
                share = event.mean()
                rows[label, name] = (
                    share,
                    np.sqrt(share * (1 - share) / max(len(event), 1)),
                    len(event),
                )
        index = pd.MultiIndex.from_tuples(rows, names=["Hypothesis", "Outcome"])
        return display.Frame(list(rows.values()), index, ["Share", "MCSE", "Studies"])

    def _title(self) -> str:
        count = self.studies["Study"].nunique()
        return f"{count:,} simulated studies, accepting if Post.Prob is above {self.go_above:g}:"

    def _tables(self) -> list[pd.DataFrame]:
        return [display.rounded(self.to_frame().reset_index("Outcome"), 3)]

    def _remarks(self) -> list[str]:
        return self.problems


def design_analysis(
    fit: Record,
    hypothesis: str | Sequence[str] | Mapping[str, str],
    newdata: object = None,
    prior: object = None,
    *,
    nsim: int = 500,
    go_above: float = 0.95,
    class_: str | None = "b",
    seed: int | None = None,
    executor: Executor | None = None,
    file: str | os.PathLike[str] | None = None,
    **sampling: Unpack[Sampling],
) -> DesignAnalysis:
    """Simulate studies from a fit's draws, analyse each, and count right and wrong decisions.

    Parameters
    ----------
    fit
        Its draws are the true parameters. Make it with `sample_prior="only"`, or fit a pilot study.
    newdata
        The predictors of the planned study. By default, the fit's own rows. Groups are always new.
    prior
        For analysing each study, in place of all of the fit's. By default, the fit's own.
    go_above
        A hypothesis is accepted if its posterior probability is above this.
    executor, file, sampling
        As in `kfold`.
    """
    model, limit = checked_fit(fit).model, arguments.fraction("go_above", go_above)
    if unsupported := [x for x in model.extensions if x not in _SIMULATED]:
        raise ArgumentError(f"design_analysis() is not supported for {unsupported[0]}.")
    if model.is_bound_to_rows:
        raise ArgumentError("design_analysis() is not supported for me() or mi().")
    settings, runner = refitting(fit, executor, sampling)
    seed = fit.settings.seed if seed is None else arguments.whole("seed", seed, 0)
    settings = msgspec.structs.replace(settings, seed=seed, sample_prior="no")
    count = arguments.whole("nsim", nsim, 1, ndraws(fit))
    draws = settings.generator(STUDY_STREAM).permutation(ndraws(fit))[:count]
    is_named = isinstance(hypothesis, Mapping)
    texts = arguments.texts("hypothesis", hypothesis.values() if is_named else hypothesis)  # type: ignore[union-attr]
    source = source_of(fit, arguments.text("class_", class_ or ""), "", "standard", " ".join(texts))
    claims = [read_claim(text, source.names, source.absence) for text in texts]
    labels = list(map(str, hypothesis)) if is_named else [claim.label for claim in claims]
    truths = [_truth(claim, source.draws(claim, "")) for claim in claims]
    design, world = _design(fit, newdata), _with_other_groups(fit)
    priors = list(model.priors) if prior is None else stated(prior)
    studies = {}
    for number, draw in enumerate(draws):
        own = settings.reseeded(STUDY_STREAM, number)
        y = posterior_predict(
            world,
            design,
            draw_ids=draw + 1,
            seed=own.seed,
            allow_new_levels=True,
        )[0]
        studies[f"study {number + 1}"] = y, own
    analysis = _Analysis(model, design, priors, texts, class_, runner.of_each)
    # A mistake shows before anything is sampled.
    tested_labels = {x for claim in claims for name in claim.names for x in source.names[name]}
    _check_analysis(analysis.specified(next(iter(studies.values()))[0])[0], model, tested_labels)
    common = fingerprint(
        model.outcome.formulas, model.family, model.learned, design, priors, texts, class_
    )
    outcomes = run_with_journal(
        runner,
        {name: partial(analysis, *study) for name, study in studies.items()},
        lambda name: fingerprint(common, studies[name][0].tolist(), studies[name][1]),
        file,
    )
    rows = [
        (
            number,
            label,
            holds[draw],
            truth[draw],
            estimate,
            probability,
            probability > limit,
            not trouble,
        )
        for number, (name, draw) in enumerate(zip(studies, draws, strict=True), start=1)
        if name in outcomes.results
        for *results, trouble in [outcomes.results[name]]
        for label, (holds, truth), (estimate, probability) in zip(
            labels, truths, results, strict=True
        )
    ]
    columns = [
        "Study",
        "Hypothesis",
        "Holds",
        "Truth",
        "Estimate",
        "Post.Prob",
        "Accepted",
        "Converged",
    ]
    found = []
    if outcomes.failures:
        found.append(f"{outcomes.complaint} The shares leave those out, and may be biased.")
    if troubles := [result[-1] for result in outcomes.results.values() if result[-1]]:
        found.append(f"{len(troubles)} of the fits had problems. The first: {troubles[0]}")
    # Among hundreds of fits, a few pass a diagnostic's limit by chance.
    if outcomes.failures or len(troubles) > 0.05 * count:
        warn(" ".join(found), ConvergenceWarning)
    return DesignAnalysis(display.Frame(rows, columns=columns), limit, found)


@dataclass(frozen=True)
class _Analysis:
    """Of one study, as its user would do it: default priors follow its own data.

    Levels, categories and scalings stay the fit's, so that each coefficient means what its truth does.
    """

    model: Specification
    design: pd.DataFrame
    priors: list[Prior]
    hypotheses: list[str]
    class_: str | None
    execution: Execution

    def specified(self, y: Floats) -> tuple[Specification, pd.DataFrame]:
        model, categories = self.model, self.model.response.categories
        name = _response_column(model)
        data = complete = self.design.assign(**{name: y})
        if categories:
            codes = y.astype(int) - model.family.definition.has_categories, np.arange(len(y))
            data, complete = (
                data.assign(
                    **{name: pd.Categorical.from_codes(x % len(categories), categories, True)}
                )
                for x in codes
            )
        learned = {
            key: x for key, x in model.learned.items() if key != f"levels of {name_text(name)}"
        }
        own, table = specify(
            model.formula(expanded=True),
            complete,
            model.family,
            self.priors,
            knots=model.knots,
            learned=learned,
        )
        return own, table.rows.assign(**{name: data[name].array})

    def __call__(self, y: Floats, settings: Settings) -> list[Any]:
        """Each hypothesis's estimate and probability, and then the fit's first problem."""
        fit = sampled(Request(*self.specified(y), settings, False, self.execution))
        table = tested(fit, self.hypotheses, self.class_).hypothesis
        if (undecided := table["Post.Prob"].isna()).any():
            raise ArgumentError(table["Note"][undecided].iloc[0])
        return [*table[["Estimate", "Post.Prob"]].to_numpy().tolist(), next(problems(fit), "")]


def _response_column(model: Specification) -> str:
    node = parse(model.response.expression)
    if not isinstance(node, Name) or "cens" in model.response.additions:
        raise ArgumentError(
            "a design analysis needs a response that is a plain, uncensored column."
        )
    return node.name


def _design(fit: Record, newdata: object) -> pd.DataFrame:
    source, response = Source(fit.rows if newdata is None else newdata), _response_column(fit.model)
    names = [name for name in fit.rows if name != response]
    if newdata is None:
        fit.check_shared_columns(names, "design_analysis()")
    if absent := [name for name in names if name not in source.names]:
        raise ArgumentError(source.absence(absent[0]))
    return _expand_weights(fit.model, source.select(names, labels=names))


def _expand_weights(model: Specification, design: pd.DataFrame) -> pd.DataFrame:
    """Repeat each row by its weight. One simulated value with weight w would overstate the power."""
    if "weights" not in model.response.additions:
        return design
    node = parse(model.response.additions["weights"])
    weights = model.response.data(model.table(design), model.family, ["weights"])["weights"]
    predictors = columns_in(
        (text for term in model.terms for text in term.expressions), design.columns
    )
    is_count = model.response.weight_scale == 1 and (weights == weights.round()).all()
    if not isinstance(node, Name) or node.name in predictors or not is_count:
        raise ArgumentError(
            "a design analysis needs weights() to be a column of whole numbers, which count the "
            "observations of each row, and not a predictor."
        )
    rows = np.repeat(np.arange(len(design)), weights.astype(np.intp))
    return design.iloc[rows].assign(**{node.name: 1}).reset_index(drop=True)


def _with_other_groups(fit: Record) -> Record:
    """Each study has groups of its own, even where their labels are those of a pilot study."""
    terms = tuple(
        msgspec.structs.replace(term, levels=tuple(f"\0{level}" for level in term.levels))
        if isinstance(term, Group)
        else term
        for term in fit.model.terms
    )
    return replace(fit, model=msgspec.structs.replace(fit.model, terms=terms))


def _check_analysis(analysis: Specification, truth: Specification, tested: set[str]) -> None:
    if differing := sorted(key.label for key in set(analysis.keys) ^ set(truth.keys)):
        raise ArgumentError(
            f"newdata needs every level of the fit's factors. See {listing(differing)}."
        )
    constants = compress(analysis.parameters, analysis.joint_prior.fixed)
    if known := [key.label for key in constants if key.label in tested]:
        raise ArgumentError(
            f"each analysis would hold {listing(known)} constant, and so know the answer. Pass "
            "prior= for the analysis."
        )


def _truth(claim: Claim, draws: dict[str, Floats]) -> tuple[Any, Floats]:
    """In each draw, whether it holds, and its quantity."""
    holds = (claim.gaps(draws) == 0).all(axis=1) if claim.is_point else claim.holds(draws)
    return holds, claim.quantity(draws)

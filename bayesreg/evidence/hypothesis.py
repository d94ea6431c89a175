"""Test hypotheses about a fit's parameters, or about any table of draws."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesreg import arguments
from bayesreg.design.values import Floats
from bayesreg.errors import counted
from bayesreg.evidence.claim_prior import ClaimPrior, claim_prior
from bayesreg.evidence.claims import Claim, read_claim
from bayesreg.evidence.directional import directional
from bayesreg.evidence.hypothesis_result import Case, Hypothesis
from bayesreg.evidence.linear_prior import NoRatio
from bayesreg.evidence.savage_dickey import savage_dickey
from bayesreg.evidence.sources import Source, source_of
from bayesreg.evidence.weight import Weight
from bayesreg.results.estimates import central, summary_columns

if TYPE_CHECKING:
    from bayesreg.evidence.joint_density import JointDensity

_COLUMNS = [
    *(
        "Hypothesis",
        "Estimate",
        "Est.Error",
        "CI.Lower",
        "CI.Upper",
        "Evid.Ratio",
        "Post.Prob",
        "Star",
    ),
    *("Prior.Prob", "Bayes.Factor", "Evidence", "MCSE", "Note"),
]


def hypothesis(
    x: object,
    hypothesis: str | Sequence[str] | Mapping[str, str],
    class_: str | None = "b",
    group: str = "",
    scope: str = "standard",
    alpha: float = 0.05,
    robust: bool = False,
    seed: int | None = None,
) -> Hypothesis:
    """Test hypotheses such as `"a > b + 1"`, `"a = 0"`, `"-0.1 < a < 0.1"` or `"a < b & b < c"`.

    `Evid.Ratio` and `Bayes.Factor` favour the hypothesis as written. For a point, both are the
    Savage-Dickey ratio. Otherwise `Evid.Ratio` is the posterior odds, and `Bayes.Factor` is those over
    the prior odds. A Bayes factor needs proper priors on the tested parameters, and none of them may
    be a default that depends on the data or their unit. `Note` gives the priors to set.

    Parameters
    ----------
    x
        A fit, or a frame, dict or array with a row for each draw. The columns of an array are V1, V2
        and so on. A column `prior_a` holds the prior draws of `a`. A fit's `as_draws_df`, its `idata`
        and a trace of its `to_pymc` have the names of the fit.
    hypothesis
        A string, a list of them, or a dict from row labels to strings.
    class_
        The prefix that the names leave out, so that `x` means `b_x`. None or `""` means full names.
    group, scope
        With `class_="sd"` or `"cor"`, the grouping factor that the names leave out. With
        `scope="ranef"` or `"coef"`, each hypothesis is tested on those draws for each of its levels.
    alpha
        Intervals cover `1 - alpha` for point hypotheses, and `1 - 2 * alpha` for the others.
    robust
        Report the median and MAD instead of the mean and SD.
    seed
        For draws from the prior. By default the fit's own, so a call always gives one answer.
    """
    scope = arguments.choice("scope", scope, ("standard", "ranef", "coef"))
    class_ = "" if class_ is None else arguments.text("class_", class_)
    is_named = isinstance(hypothesis, Mapping)
    texts = arguments.texts("hypothesis", hypothesis.values() if is_named else hypothesis)  # type: ignore[union-attr]
    source = source_of(x, class_, arguments.text("group", group), scope, " ".join(texts))
    if not arguments.fraction("alpha", alpha) < 0.5:
        raise arguments.invalid("alpha", "a number between 0 and 0.5", alpha)
    own_seed = source.fit.settings.seed if source.fit else 0
    seed = own_seed if seed is None else arguments.whole("seed", seed, 0)
    claims = [read_claim(text, source.names, source.absence) for text in texts]
    labels = map(str, hypothesis) if is_named else (claim.label for claim in claims)
    cases, rows = [], []
    with ExitStack() as stack:
        density = _density_on_demand(source, stack)
        for label, claim in zip(labels, claims, strict=True):
            test = _Test(claim, source, seed, density)
            for level in source.levels:
                quantity, cells = test.row(level, alpha, robust)
                cases.append(Case(claim, test.prior, quantity))
                rows.append((level, label, *cells))
    first = int(scope == "standard")
    table = pd.DataFrame([row[first:] for row in rows], columns=["Group", *_COLUMNS][first:])
    return Hypothesis(table, source.title, alpha, cases)


def _density_on_demand(source: Source, stack: ExitStack) -> Callable[[], JointDensity] | None:
    if (
        (fit := source.fit) is None
        or fit.settings.sample_prior == "only"
        or fit.data_sets > 1
        or "" not in source.levels
    ):
        return None

    def opened() -> JointDensity:
        from bayesreg.evidence.joint_density import joint_density

        return stack.enter_context(joint_density(fit, True))

    return cache(opened)


class _Test:
    """One claim, with what the prior says about it. That is the same for every level."""

    def __init__(
        self, claim: Claim, source: Source, seed: int, density: Callable[[], JointDensity] | None
    ) -> None:
        self.claim, self.source, self.density = claim, source, density
        self.prior: ClaimPrior | None = None
        self.reason: NoRatio | None = None
        try:
            self.prior = claim_prior(claim, source, seed)
            if claim.is_point:
                self.at_zero = self.prior.at_zero()
            else:
                self.probabilities = self.prior.probabilities()
        except NoRatio as reason:
            self.reason = reason

    def row(self, level: str, alpha: float, robust: bool) -> tuple[Floats, tuple[object, ...]]:
        """The draws of the claim's quantity, and the cells that follow its label."""
        claim, draws = self.claim, self.source.draws(self.claim, level)
        quantity, by_chain = claim.quantity(draws), (self.source.chains, -1)
        undefined = ~np.isfinite(quantity) | np.isnan(gaps := claim.gaps(draws)).any(axis=1)
        if undefined.any():
            raise claim.node.error(
                f"this is infinite or undefined in {counted(int(undefined.sum()), 'draw')}."
            )
        ends = central(1 - alpha if claim.is_point else 1 - 2 * alpha)
        estimates = summary_columns(quantity[:, None], ends, robust)[0]
        if claim.is_point:
            weight = self._point(gaps.reshape(*by_chain, gaps.shape[1]))
            lower, upper = np.quantile(gaps, ends, axis=0)
            starred = ((lower > 0) | (upper < 0)).any()
        else:
            holds = claim.holds(draws).reshape(by_chain)
            weight = directional(
                holds, quantity.reshape(by_chain), self.reason or self.probabilities
            )
            starred = weight.probability > 1 - alpha
        ratio, probability, *added = vars(weight).values()
        return quantity, (*estimates, ratio, probability, "*" if starred else "", *added)

    def _point(self, gaps: Floats) -> Weight:
        if self.reason or self.prior is None:
            return Weight(note=f"No ratio: {self.reason}")
        try:
            return savage_dickey(gaps, self.prior, self.at_zero, self.density)
        except NoRatio as reason:
            return Weight(note=f"No ratio: {reason}")

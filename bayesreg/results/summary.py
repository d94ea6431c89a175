"""The summary of a fit, in brms's layout."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg import arguments, display
from bayesreg.formula.printing import number_text
from bayesreg.priors.keys import COEFFICIENTS, Key
from bayesreg.priors.statements import stated
from bayesreg.record import Record, checked_fit
from bayesreg.results.convergence import problems
from bayesreg.results.draws import ndraws, nobs
from bayesreg.results.estimates import central, keys_of, prior_summary, summary_columns
from bayesreg.results.groups import Grouping, groupings, ngrps
from bayesreg.specification.outcome import Outcome

_SIZES = ("Bulk_ESS", "Tail_ESS")
_KIND_ORDER = ("fixed", "group", "term", "residual")
_READING = (
    "Bulk_ESS and Tail_ESS count the effective draws behind estimates and intervals. "
    "Rhat compares the chains, and is 1 when they agree."
)


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    table: pd.DataFrame
    kind: str
    """One of `_KIND_ORDER`."""
    group: str = ""
    """The grouping factor, if `kind` is "group"."""


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Prints as text, and as HTML in a notebook. Its tables hold the unrounded numbers."""

    fixed: pd.DataFrame
    """The regression coefficients."""
    random: dict[str, pd.DataFrame]
    """The SDs and correlations of each grouping factor."""
    spec_pars: pd.DataFrame
    """The family's other parameters, such as sigma."""
    splines: pd.DataFrame
    gp: pd.DataFrame
    cor_pars: pd.DataFrame
    """Autocorrelations."""
    mo: pd.DataFrame
    rescor_pars: pd.DataFrame
    ngrps: dict[str, int]
    components: dict[str, str]
    """The distributional parameter of each row that does not belong to mu."""
    header: str
    footer: str
    warnings: list[str]
    digits: int

    def __repr__(self) -> str:
        tables = [f"{title}\n{display.text_table(cells)}" for title, cells in self._sections()]
        notes = [textwrap.fill(note, 80) for note in self._notes()]
        return "\n\n".join([self.header, *tables, *notes])

    def _repr_html_(self) -> str:
        tables = [
            "".join(display.html_text(line, "h4") for line in title.splitlines())
            + display.html_table(cells)
            for title, cells in self._sections()
        ]
        notes = map(display.html_text, self._notes())
        return "\n".join(
            ["<div>", display.html_text(self.header, "pre"), *tables, *notes, "</div>"]
        )

    def list_sections(self) -> list[Section]:
        """Return all tables in the printed order. The text, `tidy` and `kable` are built from them."""
        groups = [
            Section(
                "Multilevel Hyperparameters:\n" * (index == 0)
                + f"~{name} (Number of levels: {self.ngrps[name]})",
                table,
                "group",
                name,
            )
            for index, (name, table) in enumerate(self.random.items())
        ]
        return [
            Section("Smoothing Spline Hyperparameters:", self.splines, "term"),
            Section("Gaussian Process Hyperparameters:", self.gp, "term"),
            Section("Correlation Structures:", self.cor_pars, "term"),
            *groups,
            Section("Regression Coefficients:", self.fixed, "fixed"),
            Section("Monotonic Simplex Parameters:", self.mo, "term"),
            Section("Further Distributional Parameters:", self.spec_pars, "residual"),
            Section("Residual Correlations:", self.rescor_pars, "residual"),
        ]

    def list_sections_by_kind(self) -> list[Section]:
        """Return `list_sections()` in the order of a single table, with the coefficients first."""
        return sorted(self.list_sections(), key=lambda section: _KIND_ORDER.index(section.kind))

    def to_frame(self) -> pd.DataFrame:
        """Return every row in one table. A group's rows are prefixed with its name."""
        return pd.concat(
            section.table.add_prefix(f"{section.group}: " if section.group else "", axis=0)
            for section in self.list_sections_by_kind()
        )

    def _sections(self) -> list[tuple[str, pd.DataFrame]]:
        return [
            (section.title, display.rounded(section.table, self.digits, _SIZES))
            for section in self.list_sections()
            if len(section.table)
        ]

    def _notes(self) -> list[str]:
        return [self.footer, *(f"Warning: {warning}" for warning in self.warnings)]


def summary(
    fit: Record, priors: bool = False, prob: float = 0.95, robust: bool = False, digits: int = 2
) -> Summary:
    """The model, its estimates with central intervals of probability `prob`, and its diagnostics.

    `priors=True` lists the priors too, and `robust=True` gives medians and MADs. Numbers print
    with `digits` decimals, or with more where that would misrepresent them, as 0.00 does 0.004.
    """
    prob = arguments.fraction("prob", prob)
    percent, model = number_text(100 * prob), checked_fit(fit).model
    columns = ["Estimate", "Est.Error", f"l-{percent}% CI", f"u-{percent}% CI", "Rhat", *_SIZES]

    def table(keys: list[Key], names: list[str]) -> pd.DataFrame:
        labels = [key.label for key in keys]
        if not labels:
            return display.Frame(np.empty((0, len(columns))), columns=columns)
        estimates = summary_columns(fit.matrix(labels), central(prob), robust)
        diagnostics = fit.diagnostics.to_numpy()[fit.diagnostics.index.get_indexer(labels)]
        return display.Frame(np.hstack([estimates, diagnostics]), names, columns)

    def section(name: Callable[[Key], str], *classes: str) -> pd.DataFrame:
        keys = keys_of(fit, *classes)
        return table(keys, list(map(name, keys)))

    def called(key: Key) -> str:
        return f"{key.class_}({key.effect})"

    others = (each.name for x in model.outcomes for each in x.family.definition.auxiliary)
    names = [each.resp for each in model.outcomes] * model.has_rescor
    pairs = [(one, other) for i, other in enumerate(names) for one in names[:i]]
    return Summary(
        section(lambda key: key.effect, *COEFFICIENTS),
        {name: table(*_hyperparameters(group)) for name, group in groupings(fit).items()},
        section(lambda key: key.label, *others),
        section(called, "sds"),
        section(called, "sdgp", "lscale"),
        section(lambda key: key.label, "ar", "ma"),
        section(lambda key: key.effect, "simo"),
        table(keys_of(fit, "rescor"), [f"rescor({one},{other})" for one, other in pairs]),
        ngrps(fit),
        {
            form.format(key.effect): key.dpar
            for key in fit.model.keys
            if key.dpar
            for form in ("{}", "sd({})")
        },
        _header(fit, arguments.flag("priors", priors)),
        f"{_origin(fit)} {_READING}",
        list(problems(fit)),
        arguments.whole("digits", digits, 0, 20),
    )


def _hyperparameters(group: Grouping) -> tuple[list[Key], list[str]]:
    sds, correlations = dict[Key, str](), dict[Key, str]()
    for part in group.parts:
        names, (_, *pairs, _) = part.sd_names, part.variables
        sds |= dict(zip(part.parameters, (f"sd({name})" for name in names), strict=True))
        titles = (f"cor({names[j]},{names[i]})" for i, j in np.argwhere(part.correlated))
        correlations |= dict(zip((key for each in pairs for key in each.keys), titles, strict=True))
    return [*sds, *correlations], [*sds.values(), *correlations.values()]


def _header(fit: Record, with_priors: bool) -> str:
    model, settings, joint = fit.model, fit.settings, "\n         "
    families = ", ".join(each.family.title for each in model.outcomes)
    links = (
        "; ".join(
            f"{x.dpar} = {model.link_of(x)}" for x in model.targets if own.has(x.slot) and x.dpar
        )
        for own in model.outcomes
    )
    lines = [
        f" Family: {f'MV({families})' if model.outcomes[1:] else families}",
        f"  Links: {joint.join(links)}",
        f"Formula: {joint.join(model.lines)}",
        *(line for outcome in model.outcomes for line in _outcome(outcome)),
        f"   Data: (Number of observations: {nobs(fit)})",
        f"  Draws: {settings.chains} chains, each with iter = {settings.iter}; "
        f"warmup = {settings.warmup}; thin = {settings.thin};",
        f"         total post-warmup draws = {ndraws(fit)}",
    ]
    if with_priors:
        lines += ["", "Priors:", *map(str, stated(prior_summary(fit, all=False)))]
    return "\n".join(lines)


def _outcome(outcome: Outcome) -> list[str]:
    """Which level is modelled, where the user could doubt it."""
    response, kind = outcome.response, outcome.family.definition.categories
    if kind == "binary" and response.categories != ("0", "1"):
        failure, success = response.categories
        return [f"Outcome: the probability of {success!r} rather than {failure!r}"]
    return (
        [f"Outcome: relative to {response.categories[response.reference]!r}"]
        if kind == "nominal"
        else []
    )


def _origin(fit: Record) -> str:
    if fit.settings.sample_prior == "only":
        return "These are independent draws from the prior. The response was not used."
    through = " through Bambi" if fit.settings.backend == "bambi" else ""
    pooled = (
        f" The draws are pooled over {fit.data_sets} data sets, each with its own Rhat, of which the "
        "highest is shown. Their ESS is added up, which leaves out the error from having few data "
        "sets."
    )
    return f"Sampled with NUTS{through}.{pooled * (fit.data_sets > 1)}"

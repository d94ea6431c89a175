"""One fit as a web page that needs no other file."""

import base64
import io
import os
import platform
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg import arguments, display
from bayesreg.comparison.keeping import criteria_of
from bayesreg.errors import ArgumentError, BayesregError, BayesregWarning
from bayesreg.evidence.hypothesis import hypothesis
from bayesreg.evidence.hypothesis_result import Hypothesis
from bayesreg.kept import current
from bayesreg.plots.chains import mcmc_plot, plot, plotted_labels
from bayesreg.plots.predictive import pp_check
from bayesreg.record import Record, checked_fit
from bayesreg.reports.notation import model_notation
from bayesreg.reports.tables import kable
from bayesreg.results import convergence
from bayesreg.results.draws import ndraws, nobs
from bayesreg.results.estimates import central, describe, prior_summary
from bayesreg.results.summary import summary
from bayesreg.store.regular_files import check_regular_file, explained, write_whole

type Hypotheses = str | Sequence[str] | Mapping[str, str] | Hypothesis

_OPENING = '<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="bayesreg">\n'
_MOST_TRACES = 8
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
section { overflow-x: auto }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums;
  font-size: 0.92em }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #e2e2e2; text-align: right }
thead th { border-bottom: 1px solid #555 }
caption, figcaption { text-align: left; color: #555 }
figure { margin: 1.2rem 0; break-inside: avoid }
img { max-width: 100%; height: auto }
pre { background: #f5f5f5; padding: 0.8rem; white-space: pre-wrap }
.notation { display: grid; grid-template-columns: fit-content(30%) auto 1fr; gap: 0.4rem;
  align-items: baseline; font-size: 1.1em; line-height: 1.8 }
.notation > :nth-child(3n + 1) { text-align: right }
.warning { border-left: 4px solid #d55e00; background: #fdf3ec; padding: 0.5rem 0.8rem }
"""


def report(
    fit: Record,
    file: str | os.PathLike[str] = "report.html",
    hypotheses: Hypotheses | None = None,
    *,
    title: str | None = None,
    prob: float = 0.95,
    digits: int | None = None,
) -> Path:
    """Write the model, priors, estimates, diagnostics and predictive checks as one HTML page.

    It needs no other file and holds no script. An earlier report at that path is replaced, and any
    other file there is an error.

    Parameters
    ----------
    hypotheses
        What `hypothesis` takes, or what it returns.
    prob, digits
        For the estimates: the probability of their intervals, and as in `kable`.
    """
    model, path = checked_fit(fit).model, _checked_path(file)
    heading = model.lines[0] if title is None else arguments.text("title", title)
    tested = (
        hypotheses if isinstance(hypotheses, Hypothesis | None) else hypothesis(fit, hypotheses)
    )
    estimates = summary(fit, prob=prob)
    sections: dict[str, list[str]] = {
        "Model": [display.html_text(estimates.header, "pre"), model_notation(model)],
        "Priors": [kable(prior_summary(fit), "html")],
        "Estimates": [
            display.html_text(
                f"Posterior means and SDs, with central {display.percent(prob)} intervals."
            ),
            kable(estimates, "html", digits),
            *_figure(
                lambda: mcmc_plot(fit, prob_outer=prob), "The parameters' posterior intervals."
            ),
        ],
        "Diagnostics": list(_diagnostics(fit)),
        "Predictive checks": list(_checks(fit)),
        "Hypotheses": []
        if tested is None
        else [tested._repr_html_(), *_figure(tested.plot, "What each hypothesis tests.")],
        "Criteria": list(_criteria(fit, prob, digits)),
        "Reproducing this fit": [kable(_provenance(fit), "html")],
    }
    warning = "These draws may not represent the posterior. See Diagnostics."
    body = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(heading)}</title>",
        f"<style>{_STYLE}</style>",
        display.html_text(heading, "h1"),
        *([_warning(warning)] if estimates.warnings else []),
        *(
            "\n".join([f"<section><h2>{name}</h2>", *parts, "</section>"])
            for name, parts in sections.items()
            if parts
        ),
    ]
    content = (_OPENING + "\n".join(body) + "\n</html>\n").encode()
    write_whole(path, [content], check_existing=_check_is_report)
    return path


def _checked_path(file: object) -> Path:
    if not isinstance(file, str | os.PathLike) or not Path(file).name:
        raise arguments.invalid("file", "the path of a file", file)
    name = os.fsdecode(file)
    path = Path(name if name.lower().endswith((".html", ".htm")) else f"{name}.html").expanduser()
    _check_is_report(path)
    return path.resolve()


def _check_is_report(path: Path) -> None:
    """Raise if `path` exists and is anything but an earlier report."""
    with explained("read", path), suppress(FileNotFoundError, NotADirectoryError):
        check_regular_file(path)
        with path.open("rb") as existing:
            if existing.read(len(_OPENING)) != _OPENING.encode():
                raise ArgumentError(f"{path} is not a bayesreg report. It was left as it is.")


def _warning(text: str) -> str:
    return f'<div class="warning">{escape(text)}</div>'


def _figure(draw: Callable[[], Any], caption: str) -> Iterator[str]:
    """With its warnings, or the reason that this model has no such plot."""
    import matplotlib.pyplot as plt

    content = io.BytesIO()
    with warnings.catch_warnings(record=True, action="always", category=BayesregWarning) as caught:
        try:
            figure = draw()
        except BayesregError as error:
            yield display.html_text(f"A plot is left out: {error}")
            return
    try:
        figure.savefig(content, format="png", dpi=200, metadata={"Software": None})
    finally:
        plt.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    image = (
        f'<img src="{source}" alt="{escape(caption)}" width="{100 * figure.get_figwidth():.0f}">'
    )
    yield f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"
    yield from (_warning(str(x.message)) for x in caught if issubclass(x.category, BayesregWarning))


def _diagnostics(fit: Record) -> Iterator[str]:
    if fit.settings.sample_prior == "only":
        yield display.html_text(
            "These are independent draws from the prior. The response was not used."
        )
        return
    table = fit.diagnostics.loc[[label for each in fit.model.variables for label in each.labels]]
    agreeing = "chains" if fit.settings.chains > 1 else "halves of the one chain"
    if problems := list(convergence.problems(fit)):
        yield from map(_warning, problems)
    else:
        yield display.html_text(
            f"Sampling showed no problem. The {agreeing} agree: the highest R-hat is "
            f"{table.rhat.max():.3f}, where up to {convergence.MAX_RHAT} is acceptable. For every "
            f"parameter, the {ndraws(fit):,} draws are worth at least {table.ess_bulk.min():,.0f} "
            f"independent ones for its mean and {table.ess_tail.min():,.0f} for its interval. No "
            "transition diverged. None of this shows that the model suits the data."
        )
    labels = plotted_labels(fit, None, False)
    worst = set(table.ess_bulk[labels].nsmallest(_MOST_TRACES).index)
    which = (
        f"the {_MOST_TRACES} parameters that mix worst"
        if len(labels) > _MOST_TRACES
        else "the parameters"
    )
    yield from _figure(
        lambda: plot(fit, [label for label in labels if label in worst] or None),
        f"Densities and traces of {which}. The chains should overlap, and show no trend.",
    )


def _checks(fit: Record) -> Iterator[str]:
    for outcome in fit.model.in_focus:
        yield from _checks_of(fit.focused(outcome.resp or None))


def _checks_of(fit: Record) -> Iterator[str]:
    yield from _figure(
        lambda: pp_check(fit),
        "The observed response should look like the model's replicates of it.",
    )
    if fit.settings.sample_prior != "only" and "cens" not in fit.model.response.additions:
        yield from _figure(
            lambda: pp_check(fit, "loo_pit"),
            "Where each row falls in its prediction from the others. The line should stay in the band.",
        )


def _criteria(fit: Record, prob: float, digits: int | None) -> Iterator[str]:
    results = criteria_of(fit)
    for name, kept in current(fit.kept).items():
        if isinstance(result := results[name], pd.DataFrame):
            options = ", ".join(f"{key} = {value}" for key, value in kept.options.items())
            yield display.html_text(f"{name} ({options})" if options else name, "h3")
            yield kable(
                describe(result.to_numpy(), result.columns, central(prob), False), "html", digits
            )
            yield from map(_warning, kept.problems)
        else:
            yield from (display.html_text(name, "h3"), result._repr_html_())


def _provenance(fit: Record) -> pd.DataFrame:
    settings = fit.settings
    facts = {
        "Rows": nobs(fit),
        **{
            name: getattr(settings, name)
            for name in ("seed", "backend", "adapt_delta", "max_treedepth")
        },
        **fit.versions,
        "Python (for this report)": platform.python_version(),
    }
    return pd.DataFrame(
        {"Setting or library": list(facts), "Value": list(map(str, facts.values()))}
    )

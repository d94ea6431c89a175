"""Posteriors over each other, or over their priors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from bayesreg import arguments, figures
from bayesreg.errors import ArgumentError, listing
from bayesreg.model.prior_sampling import sample_prior
from bayesreg.plots.chains import plotted_labels
from bayesreg.record import Record, checked_fit
from bayesreg.results.draws import Selection, selected
from bayesreg.results.estimates import keys_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PRIOR_DRAWS = 100_000


def plot_posteriors(
    fits: Record | Sequence[Record] | Mapping[str, Record],
    variable: Selection = None,
    regex: bool = False,
    *,
    model_names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The posterior density of each variable in a panel of its own, with a curve for each fit.

    Parameters
    ----------
    fits
        A dict from the legend's labels to fits, or a list of fits with `model_names`.
    variable, regex
        The variables to draw. By default, every regression coefficient of any of the fits.
    ax
        Where to draw, if there is one variable.
    """
    named = {name: checked_fit(fit) for name, fit in arguments.named(fits, model_names).items()}
    if variable is None:
        labels = [key.label for fit in named.values() for key in keys_of(fit, "b")]
    else:
        labels = [label for fit in named.values() for label in fit.columns]
    labels = selected(labels, variable, regex)
    figure, panels = figures.panels(len(labels), ax, "Pass variable=.")
    handles = {}
    for (name, fit), style in zip(named.items(), figures.styles(), strict=False):
        for label, panel in zip(labels, panels, strict=True):
            if label in fit.columns:
                handles[name] = figures.density(panel, fit.columns[label].ravel(), style)
    for label, panel in zip(labels, panels, strict=True):
        panel.set_xlabel(label, parse_math=False)
        panel.set_ylim(bottom=0)
    figures.finish(panels, ax, "Posterior density", handles)
    return figure


def plot_prior_posterior(
    fit: Record, variable: Selection = None, regex: bool = False, *, ax: "Axes | None" = None
) -> "Figure":
    """Each parameter's posterior over its prior, in a panel of its own. It needs no `sample_prior`.

    The prior is shown only near the posterior. By default the intercept is `Intercept`, that at the
    predictors' means, which is the one that has a prior.
    """
    model, labels = checked_fit(fit).model, plotted_labels(fit, variable, regex)
    if variable is None:
        centred = {key.label for key in model.keys if key.class_ == "Intercept"}
        reported = {key.label: key for key in keys_of(fit, "b") if key.is_intercept}
        twins = {
            x: key._replace(class_="Intercept", coef=key.index_in_label).label
            for x, key in reported.items()
        }
        labels = [twins[x] if twins.get(x) in centred else x for x in labels]
    figures.check_room(len(labels), ax, "Pass variable=.")
    size = min(_PRIOR_DRAWS, 50 * _PRIOR_DRAWS // len(model.keys))
    state = sample_prior(model, (size,), arguments.generator(fit.settings.seed), with_effects=False)
    priors = model.labelled(state.reported(model))
    if absent := [label for label in labels if label not in priors]:
        raise ArgumentError(f"there is no prior of their own to show for {listing(absent)}.")
    figure, panels = figures.panels(len(labels), ax)
    handles: dict[str, object] = {}
    for label, panel in zip(labels, panels, strict=True):
        handles |= (
            own := figures.prior_and_posterior(panel, priors[label], fit.columns[label].ravel())
        )
        figures.label(panel, label if "Prior" in own else f"{label} (flat prior)", "")
    figures.finish(panels, ax, "Density", handles)
    return figure

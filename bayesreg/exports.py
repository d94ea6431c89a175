"""A fit in the forms of ArviZ, PyMC and Bambi."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg import arguments
from bayesreg.design.table import columns_in
from bayesreg.errors import ArgumentError, FormulaWarning, warn
from bayesreg.families.pytensor_settings import use_default_pytensor_settings
from bayesreg.fitting import from_prior
from bayesreg.record import Record, checked_fit
from bayesreg.results import quantities
from bayesreg.results.draws import ndraws
from bayesreg.results.draws_metadata import METADATA_NAME, encode_metadata
from bayesreg.results.predictor import repeatable

if TYPE_CHECKING:
    import bambi
    import pymc
    import xarray

_BY_ROW = ("chain", "draw", "row")


def to_idata(
    fit: Record,
    *,
    log_likelihood: bool = False,
    log_prior: bool = False,
    posterior_predictive: bool = False,
    prior_predictive: bool = False,
    seed: int | None = None,
) -> "xarray.DataTree":
    """A copy of the draws in ArviZ's schema, with any of these further groups.

    Coefficients are the variable `b`, labelled by name, and the response is `y`, with any categories
    counted from 0. Several responses are `y_y1`, `y_y2` and so on, with one joint
    log-likelihood. As in `loo`, it has each row's own latent variables integrated out, and a missing
    response contributes 0. It is multiplied by any weights, so ArviZ leaves out whole rows.
    The `seed` of the predictions is the fit's own by default.
    """
    import xarray

    groups, options = checked_fit(fit).groups(), repeatable(fit, {"seed": seed})
    shape = fit.settings.chains, fit.settings.draws_per_chain
    axes = {
        name: groups[group][name]
        for name, group in zip(_BY_ROW, ("posterior",) * 2 + ("observed_data",), strict=True)
    }

    def predicted(source: Record) -> Any:
        responses = (outcome.response.expression for outcome in fit.model.outcomes)
        fit.check_shared_columns(columns_in(responses, fit.rows.columns), "to_idata()")
        drawn, group = quantities.observation(source, None, options).array(), dict(axes)
        drawn, start = drawn.reshape(*shape, len(fit.rows), -1), 0
        for outcome in fit.model.outcomes:
            width = len(outcome.response.categories) * outcome.family.definition.is_composition
            own = drawn[..., start : start + width] if width else drawn[..., start]
            group, start = (
                group | outcome.in_schema(outcome.coded(own), _BY_ROW),
                start + (width or 1),
            )
        return group

    if arguments.flag("log_likelihood", log_likelihood):
        fit.check_one_data_set("the log-likelihood")
        log_lik = quantities.integrated_likelihood(fit).array()
        groups["log_likelihood"] = axes | {"y": (_BY_ROW, log_lik.reshape(*shape, -1))}
    if arguments.flag("log_prior", log_prior):
        groups["log_prior"] = {
            name: groups["sample_stats"][name] for name in ("chain", "draw", "lprior")
        }
    if arguments.flag("posterior_predictive", posterior_predictive):
        groups["posterior_predictive"] = predicted(fit)
    if arguments.flag("prior_predictive", prior_predictive):
        groups["prior"] = (prior := from_prior(fit)).groups()["posterior"]
        groups["prior_predictive"] = predicted(prior)
    about = {"inference_library": "bayesreg", "sample_dims": ["chain", "draw"]}
    datasets = {
        name: xarray.Dataset(group, attrs=about).copy(deep=True) for name, group in groups.items()
    }
    datasets["posterior"].attrs[METADATA_NAME] = encode_metadata(fit.model, has_arrays=True)
    datasets["observed_data"].attrs["sample_dims"] = []
    # ArviZ chooses plots by the dtype.
    for y in (f"y{x.suffix}" for x in fit.model.outcomes if x.family.definition.is_discrete):
        for name in datasets.keys() & {"observed_data", "posterior_predictive", "prior_predictive"}:
            datasets[name][y] = datasets[name][y].clip(max=2**62).astype(np.int64)
    return xarray.DataTree.from_dict(datasets)


@use_default_pytensor_settings()
def to_pymc(fit: Record) -> "pymc.Model":
    """The same model and priors as a PyMC model, with the variables of `idata`."""
    import pymc

    from bayesreg.model.pymc_model import pymc_model

    checked_fit(fit).check_one_data_set("to_pymc()")
    is_observed = fit.settings.sample_prior != "only"
    with pymc_model(fit.model, fit.table, observed=is_observed) as model:
        # Only the coordinates of a variable reach the trace, where `hypothesis` reads this one.
        model.add_coord(METADATA_NAME, [encode_metadata(fit.model, has_arrays=True)])
        pymc.Data("metadata", [0], dims=METADATA_NAME)
    return model


@use_default_pytensor_settings()
def to_bambi(fit: Record) -> "tuple[bambi.Model, xarray.DataTree]":
    """The same model in Bambi, and the fit's draws under its names, for `predict` and `interpret`."""
    import xarray

    from bayesreg.sampling.bambi_model import Translation

    checked_fit(fit).check_one_data_set("to_bambi()")
    model = fit.model
    if model.outcomes[0].family.family == "von_mises" and len(model.populations) > 1:
        raise ArgumentError("Bambi would predict kappa as an angle, so it cannot have a formula.")
    translation = Translation(model, fit.table, keeps_names=True)
    if any(group.correlated.any() for group in model.groups):
        warn(
            "Bambi's group effects have no correlations. Predictions from these draws are right, but "
            "fitting the Bambi model would fit another one.",
            FormulaWarning,
        )
    (peer := translation.peer).build()
    built, shape = peer.backend.model, (fit.settings.chains, fit.settings.draws_per_chain)
    values = fit.values(model.parameters, np.arange(ndraws(fit)))
    for term in model.populations:  # Bambi reports the intercept of the columns as they are
        values[:, model.positions(term.parameters)] = fit.matrix(
            [x.label for x in term.coefficients]
        )
    posterior, coords = {}, {"chain": range(shape[0]), "draw": range(shape[1])}

    def add(name: str, draws: Any, dims: Any) -> None:
        posterior[name] = ("chain", "draw", *dims), draws.reshape(*shape, *draws.shape[1:]).copy()
        coords.update({dim: list(built.coords[dim]) for dim in dims})

    for piece in translation.pieces:
        name, own = translation.name_of(piece), values[:, piece.positions]
        dims = built.named_vars_to_dims.get(name, ())
        if (group := piece.group) is None:
            add(name, 1 - own if name == "psi" else own, dims)
            if piece.term and len(piece.labels) > 1:
                coords[dims[0]] = list(piece.labels)  # type: ignore[assignment]
            continue
        effects = fit.pooled(group.variable("r"))[..., translation.levels_of(piece)]
        add(
            name,
            effects[:, piece.positions - model.positions(group.parameters)[0]],
            (*dims[1:], dims[0]),
        )
        add(f"{name}_sigma", own, dims[1:])
    (observed,) = built.observed_RVs
    response = {observed.name: ("__obs__", built.rvs_to_values[observed].eval())}
    groups = {
        "posterior": xarray.Dataset(posterior, coords, {"modeling_interface": "bambi"}),
        "observed_data": xarray.Dataset(response, {"__obs__": range(len(fit.rows))}),
    }
    return peer, xarray.DataTree.from_dict(groups)

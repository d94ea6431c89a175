"""Draw from a model with the chosen backend."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.errors import ModelError
from bayesreg.limits import check_memory
from bayesreg.model.approximation import Mode, find_modes
from bayesreg.model.coordinates import stan_log_jacobian
from bayesreg.model.guess import first_guesses
from bayesreg.model.layout import Layout
from bayesreg.model.prior_sampling import State, sample_prior
from bayesreg.model.propriety import check_posterior_proper, check_prior_predicts
from bayesreg.model.reduction import reduced
from bayesreg.model.rows import Rows, is_least_squares, triangles
from bayesreg.model.separation import separations
from bayesreg.sampling.draws import Draws, tag_names
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.sampling.kernel_cache import kernel_for
from bayesreg.sampling.mode_search import search_modes
from bayesreg.sampling.nuts import STATISTICS, Chain, run_chains, stepping_for
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.settings import CHAIN_STREAM, PRIOR_STREAM, Execution, Settings
from bayesreg.sampling.starts import Start, chain_starts, given_values
from bayesreg.sampling.threads import one_blas_thread
from bayesreg.specification.specification import Specification
from bayesreg.terms.base import Term

type Statistics = dict[str, NDArray[Any]]

_DRAWS_AT_ONCE = 100


def sample(
    model: Specification, table: Table, settings: Settings, execution: Execution
) -> tuple[Draws, list[str]]:
    """The draws, and cautions about them that no diagnostic would give."""
    prior_only = settings.sample_prior == "only"
    if model.joint_prior.fixed.all() and not model.groups:
        raise ModelError("every parameter has a constant() prior, so there is nothing to sample.")
    if prior_only:
        check_prior_predicts(model, 'sample_prior="only"')
    kept = settings.chains * settings.draws_per_chain
    effects = sum(len(group.levels) * len(group.parameters) for group in model.groups)
    # Mapping back, diagnosing and saving make copies.
    check_memory(
        kept * (6 * len(model.parameters) + 3 * effects),
        f"{kept:,} draws of {len(model.parameters) + effects:,} parameters",
        "Raise thin, or lower iter or chains.",
    )
    from_prior = {}
    if settings.sample_prior != "no":
        shape = settings.chains, settings.draws_per_chain
        state = sample_prior(
            model, shape, settings.generator(PRIOR_STREAM), with_effects=prior_only
        )
        from_prior = state.reported(model)
    if prior_only:
        return Draws(from_prior, {}, _prior_statistics(model, table, state)), []
    # BLAS threads would compete with the chains, and their number would reach the last bits.
    with one_blas_thread():
        state, statistics, cautions = _posterior(model, table, settings, execution)
    return Draws(
        state.reported(model), from_prior, statistics | _log_priors(model, state)
    ), cautions


def _posterior(
    model: Specification, table: Table, settings: Settings, execution: Execution
) -> tuple[State, Statistics, list[str]]:
    rows, is_linear = Rows.of(model, table), is_least_squares(model)
    squares = triangles(model, rows)
    check_posterior_proper(model, rows, squares)
    cautions = list(separations(model, rows))
    layout = Layout(model, reduced(model, rows, squares))
    given = [given_values(layout, settings, chain) for chain in range(settings.chains)]
    modes = find_modes(squares["mu"], model.joint_prior) if is_linear else []
    if settings.backend == "bambi":
        from bayesreg.families.pytensor_settings import use_default_pytensor_settings
        from bayesreg.sampling.bambi_backend import sample_with_bambi
        from bayesreg.sampling.bambi_model import Translation

        with use_default_pytensor_settings():
            translation = Translation(model, table, keeps_names=False)
            starts = chain_starts(layout, modes or first_guesses(layout, rows, squares), given)
            state, statistics = sample_with_bambi(translation, starts, settings, execution)
        statistics = _thinned(statistics, settings.thin)
    else:
        with Progress(execution.progress) as progress:
            kernel = kernel_for(layout.structure, progress)
            modes = modes or search_modes(
                layout, kernel, first_guesses(layout, rows, squares), progress
            )
            state, statistics = _sample_kernel(
                kernel,
                chain_starts(layout, modes, given),
                table.size,
                settings,
                execution.cores,
                progress,
            )
    return state, statistics, cautions + _two_modes(model, modes)


def _sample_kernel(
    kernel: Kernel,
    starts: list[Start],
    size: int,
    settings: Settings,
    cores: int,
    progress: Progress,
) -> tuple[State, Statistics]:
    layout, shape = starts[0].layout, (settings.chains, settings.draws_per_chain)
    effects = {group.term.number: np.empty((*shape, *group.shape[::-1])) for group in layout.groups}
    shapes = {start: start.shape(kernel, size) for start in set(starts)}
    chains = [
        Chain(
            BoundKernel(kernel, start.inputs),
            layout.size,
            start.position,
            partial(
                _mapped_back,
                kernel,
                start,
                {name: array[number] for name, array in effects.items()},
            ),
            settings.generator(CHAIN_STREAM, number),
            stepping_for(settings, bool(layout.placed), shapes[start]),
        )
        for number, start in enumerate(starts)
    ]
    mapped, by_chain = zip(*run_chains(chains, settings, cores, progress), strict=True)
    values, log_jacobian = map(np.stack, zip(*mapped, strict=True))
    statistics = _thinned(
        {name: np.stack([own[name] for own in by_chain]) for name in STATISTICS}, settings.thin
    )
    model, factors = layout.model, {}
    for group in layout.groups:
        factors[group.term.number], entries_density = layout.factor(group, values)
        log_jacobian += entries_density
    state = State(
        layout.accumulated(values)[..., : len(model.parameters)],
        [factors[group.number] for group in model.groups],
        [effects[group.number] for group in model.groups],
    )
    # From the density in our coordinates to that in Stan's, with all constants.
    statistics["lp"] += _stan_log_jacobian(layout, state) + state.log_correlation_prior(model)
    statistics["lp"] -= log_jacobian + model.joint_prior.log_mass.sum()
    return state, statistics


def _mapped_back(
    kernel: Kernel, start: Start, effects: dict[int, Floats], positions: Floats
) -> tuple[Floats, Floats]:
    """A chain's values in the layout's space, and their log-Jacobian. It fills in `effects`."""
    values, log_jacobian = start.coordinates.forward(positions[:, : start.coordinates.size])
    if placed := start.layout.placed:
        output_sizes = {f"{term.prefix}_effects": term.size for term in placed}
        output_sizes |= {f"{term.prefix}_log_jacobian": 1 for term in placed}
        bound = BoundKernel(kernel, start.inputs, output_sizes | {"values": values.shape[1]})
        for first in range(0, len(positions), _DRAWS_AT_ONCE):
            block = slice(first, first + _DRAWS_AT_ONCE)
            outputs = bound.at_each(positions[block])[2]
            log_jacobian[block] += sum(
                outputs[f"{each.prefix}_log_jacobian"][:, 0] for each in placed
            )
            if start.layout.scaled:
                values[block] = start.layout.differenced(outputs["values"])
            for scaled in start.layout.scaled:  # "values" has latent responses standardised
                values[block, scaled.positions] = outputs[f"{scaled.prefix}_effects"]
            for group in start.layout.groups:
                own = outputs[f"{group.prefix}_effects"].reshape(-1, *group.shape).swapaxes(1, 2)
                effects[group.term.number][block] = (
                    own if group.mixing is None else own @ group.mixing.T
                )
    return values, log_jacobian


def _stan_log_jacobian(layout: Layout, state: State) -> Floats:
    model = layout.model
    total = stan_log_jacobian(
        layout.differenced(state.values), layout.space[: len(model.parameters)]
    )
    for group, factor in zip(model.groups, state.factors, strict=True):
        total += model.correlations(group).stan_log_jacobian(factor)
    return total


def _prior_statistics(model: Specification, table: Table, state: State) -> Statistics:
    statistics = _log_priors(model, state)
    lp = model.joint_prior.log_density(state.values).sum(axis=-1) + state.log_correlation_prior(
        model
    )
    lp += _stan_log_jacobian(Layout(model, Rows.of(model, table)), state)
    for group, factor, effects in zip(model.groups, state.factors, state.effects, strict=True):
        standard = np.linalg.solve(
            factor,
            group.unrelated(effects) / state.values[..., model.positions(group.parameters), None],
        )
        lp -= (standard**2 + np.log(2 * np.pi)).sum(axis=(-2, -1)) / 2
    for term in (term for term in model.terms if term.scaled):
        lp -= _squares(model, term, state.values) / 2 + len(term.scaled) * np.log(2 * np.pi) / 2
    return {"lp": lp} | statistics


def _squares(model: Specification, term: Term, values: Floats) -> Floats:
    """The sum of those of the standard normals behind a term's scaled parameters."""
    given = model.given(term, values)
    if term.has_factor:
        return (term.report(given)[term.variables[-1].name] ** 2).sum(axis=-1)
    own = values[..., model.positions(term.scaled)]
    return ((own / term.prior_of_scaled(given).scale) ** 2).sum(axis=-1)


def _thinned(statistics: Statistics, thin: int) -> Statistics:
    """A kept draw carries the trouble of those dropped after it, so thinning hides none."""
    kept = np.arange(0, statistics["lp"].shape[1], thin)
    return {
        name: np.logical_or.reduceat(array, kept, axis=1) if array.dtype == bool else array[:, kept]
        for name, array in statistics.items()
    }


def _log_priors(model: Specification, state: State) -> Statistics:
    each, tags = model.joint_prior.log_density(state.values), np.array(model.tags)
    tagged = [each[..., tags == tag].sum(axis=-1) for tag in tag_names(model)]
    total = state.log_correlation_prior(model)
    for term in model.terms:
        own = model.positions(term.parameters)
        total = total + term.log_prior(state.values[..., own], each[..., own], model.prior_rows)
    return {"lprior": total} | ({"lprior_tagged": np.stack(tagged, -1)} if tagged else {})


def _two_modes(model: Specification, modes: list[Mode]) -> list[str]:
    if len(modes) < 2:
        return []
    lighter = 1 / (1 + np.exp(modes[0].log_mass - modes[1].log_mass))
    is_rough = any(x.formulas.nonlinear or x.family.components for x in model.outcomes)
    is_rough |= any(key.class_ == "lscale" for key in model.parameters)
    cause = "The data allow two readings" if is_rough else "The priors contradict the data"
    return [
        f"{cause}, and the posterior has two separate modes, with roughly "
        f"{1 - lighter:.0%} and {lighter:.0%} of its mass. Chains started in both, so the draws may "
        "not reflect those shares, however long they run. Reconsider the priors."
    ]

"""Sample a model through Bambi's public interface."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.model.prior_sampling import State
from bayesreg.sampling.bambi_model import Translation, variable_of
from bayesreg.sampling.nuts import STATISTICS, stepping_for
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.settings import PRIOR_STREAM, Execution, Settings
from bayesreg.sampling.starts import Start

_CANDIDATE_STARTS = 64


def sample_with_bambi(
    translation: Translation, starts: list[Start], settings: Settings, execution: Execution
) -> tuple[State, dict[str, NDArray[Any]]]:
    """The kept draws, and the sampler's statistics before thinning."""
    model, prior = translation.model, translation.model.joint_prior
    if correlated := [group.name for group in model.groups if group.correlated.any()]:
        raise ArgumentError(
            f"Bambi cannot express the correlations of the effects of {correlated[0]}. For "
            "independent effects, write || for |."
        )
    if len({start.given.tobytes() for start in starts}) > 1:
        raise ArgumentError('backend="bambi" cannot give each chain its own init. Pass one dict.')
    places: dict[str, Any] = {
        variable_of(j): j for j in np.flatnonzero(~prior.fixed).tolist() if j not in model.ordered
    } | ({"threshold": model.ordered} if model.ordered.size else {})
    initial = pm.math.constant(_initial_values(starts, settings))
    chosen = initial[pm.DiscreteUniform.dist(0, len(starts) * _CANDIDATE_STARTS - 1)]
    with (
        _quietly(),
        tempfile.TemporaryDirectory() as scratch,  # PyTensor never deletes the source it generates
        pytensor.config.change_flags(generated_src_dir=scratch),
    ):
        trace = translation.peer.fit(
            inference_method="nutpie",
            draws=settings.iter - settings.warmup,
            tune=settings.warmup,
            chains=settings.chains,
            cores=execution.cores,
            random_seed=settings.seed,
            initvals={name: chosen[where] for name, where in places.items()},
            compile_kwargs={"jitter_rvs": set()},
            nuts={
                **stepping_for(settings, bool(model.groups), "other"),
                "max_treedepth": settings.max_treedepth,
                "adaptation": "low_rank",
            },
            progressbar=Progress(execution.progress).visible,
            quiet=not Progress(execution.progress).visible,
            compute_convergence_checks=False,
        )
    found, posterior = trace["sample_stats"], trace["posterior"]
    is_whole = posterior.sizes["draw"] == settings.iter - settings.warmup
    posterior = posterior.isel(draw=slice(None, None, settings.thin))
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    values = np.zeros((*shape, len(model.parameters))) + prior.constants
    for name, where in places.items():
        values[..., where] = posterior[name].to_numpy()
    if not is_whole or np.isnan(values).any():
        raise KeyboardInterrupt  # nutpie swallows it, and returns what it has so far
    factors = [np.zeros((*shape, 1, 1)) + np.eye(len(group.parameters)) for group in model.groups]
    effects = _effects(translation, posterior, values, settings.generator(PRIOR_STREAM, 1))
    return State(values, factors, effects), {
        ours: found[ours if ours in found else theirs].to_numpy().copy()
        for ours, theirs in STATISTICS.items()
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """Bambi's messages would speak of names that the user never chose."""
    level = (logger := logging.getLogger("bambi")).level
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=FutureWarning, module="bambi")
            yield
    finally:
        logger.setLevel(level)


def _effects(
    translation: Translation, posterior: Any, values: Floats, generator: np.random.Generator
) -> list[Floats]:
    """Bambi omits a level that has no rows, so its effects are drawn given the SDs in `values`."""
    model, shape = translation.model, values.shape[:2]
    effects = {
        group.number: values[..., model.positions(group.parameters), None]
        * generator.standard_normal((*shape, len(group.parameters), len(group.levels)))
        for group in model.groups
    }
    for piece in translation.pieces:
        if (group := piece.group) is not None:
            # Bambi's levels are the last axis, after any categories.
            drawn = posterior[translation.name_of(piece)].to_numpy()
            own = piece.positions.ravel() - model.positions(group.parameters)[0]
            where = np.ix_(*map(range, shape), own, translation.levels_of(piece))
            effects[group.number][where] = drawn.reshape(*shape, len(own), -1)
    return list(effects.values())


def _initial_values(starts: list[Start], settings: Settings) -> Floats:
    """Points for PyMC to choose from at random, since it takes no start for each chain."""
    generator = settings.generator()
    points = []
    for index, start in enumerate(starts * _CANDIDATE_STARTS):
        # nutpie may reject the user's values, so half of the candidates are second attempts.
        attempt = 0 if np.isnan(start.given).all() else index // len(starts) % 2
        position = start.position(generator, attempt)[: start.coordinates.size]
        points.append(start.layout.accumulated(start.coordinates.forward(position)[0]))
    return np.array(points)

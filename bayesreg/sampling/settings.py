"""The sampler's settings."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bayesreg import arguments
from bayesreg.errors import ArgumentError
from bayesreg.limits import check_memory

type Init = str | list[dict[str, list[float]]]

CHAIN_STREAM, PRIOR_STREAM, REFIT_STREAM, STUDY_STREAM, DATA_STREAM = range(5)
_INHERITED = ("sample_prior", "chains", "iter", "thin", "seed", "backend")
_STATISTICS = 24  # numbers that nutpie holds for each iteration, also in warm-up and when thinning
_CONTROL = {"adapt_delta": 0.8, "max_treedepth": 10}


class Settings(Struct, frozen=True):
    """All that affects the draws, besides the model. Saved with the fit."""

    sample_prior: str
    chains: int
    iter: int
    warmup: int
    thin: int
    seed: int
    init: Init
    adapt_delta: float
    max_treedepth: int
    backend: str

    @property
    def draws_per_chain(self) -> int:
        return len(range(self.warmup, self.iter, self.thin))

    def reseeded(self, *purpose: int) -> Settings:
        """For one of many fits."""
        return replace(self, seed=int(self.generator(*purpose).integers(2**31)))

    def generator(self, *purpose: int) -> np.random.Generator:
        """A stream that depends only on the seed and on what it is for."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))


@dataclass(frozen=True)
class Execution:
    """How to run. None of it affects the draws."""

    cores: int
    messages: bool
    progress: bool


def checked_settings(
    *,
    sample_prior: object,
    chains: object,
    iter: object,
    warmup: object,
    thin: object,
    seed: object,
    init: object,
    control: object,
    backend: object,
) -> Settings:
    if isinstance(sample_prior, bool | np.bool_):
        sample_prior = "yes" if sample_prior else "no"
    chain_count, total = arguments.whole("chains", chains, 1), arguments.whole("iter", iter, 2)
    discarded = total // 2 if warmup is None else arguments.whole("warmup", warmup, 1)
    if discarded >= total:
        raise ArgumentError(f"iter includes warmup, so it must be above {discarded}, not {total}.")
    check_memory(
        chain_count * total * _STATISTICS,
        f"the statistics of {chain_count * total:,} iterations",
        "Lower iter or chains.",
    )
    if not isinstance(control, Mapping | None):
        raise arguments.invalid("control", 'a dict such as {"adapt_delta": 0.95}', control)
    for name in control or {}:
        arguments.choice("each key of control", name, _CONTROL)
    tuning = _CONTROL | dict(control or {})
    return Settings(
        arguments.choice("sample_prior", sample_prior, ("no", "yes", "only")),
        chain_count,
        total,
        discarded,
        arguments.whole("thin", thin, 1),
        secrets.randbelow(2**31) if seed is None else arguments.whole("seed", seed, 0),
        _checked_init(init, chain_count),
        arguments.fraction("adapt_delta", tuning["adapt_delta"]),
        arguments.whole("max_treedepth", tuning["max_treedepth"], 1, 30),
        arguments.choice("backend", backend, ("pymc", "bambi")),
    )


def inherited(old: Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `checked_settings` for a refit.

    Starting values do not carry over, since they may not suit it.
    """
    options = {name: getattr(old, name) for name in _INHERITED}
    options["warmup"] = None if "iter" in changes else old.warmup
    options["init"] = old.init if isinstance(old.init, str) else "random"
    options |= {name: changes[name] for name in options.keys() & changes.keys()}
    if options["seed"] is None:
        options["seed"] = old.seed
    if isinstance(control := changes.get("control") or {}, Mapping):
        control = {name: getattr(old, name) for name in _CONTROL} | dict(control)
    return options | {"control": control}


def checked_execution(cores: object, silent: object, refresh: object) -> Execution:
    if cores is None:
        cores = os.process_cpu_count() or 1
    quiet = (
        arguments.whole("silent", int(silent) if isinstance(silent, bool) else silent, 0, 2) == 2
    )
    hidden = refresh is not None and arguments.whole("refresh", refresh, 0) == 0
    return Execution(arguments.whole("cores", cores, 1), not quiet, not (quiet or hidden))


def _checked_init(init: object, chains: int) -> Init:
    if init is None or (np.isscalar(init) and init in ("random", "0", 0)):
        return "random" if init in (None, "random") else "0"
    each_chain = [init] * chains if isinstance(init, Mapping) else init
    allowed = f'"random", 0, a dict of starting values, or a list of {chains} such dicts'
    if not isinstance(each_chain, Sequence) or len(each_chain) != chains:
        raise arguments.invalid("init", allowed, init)
    try:
        return [
            {str(name): np.array(value, float).ravel().tolist() for name, value in start.items()}
            for start in each_chain
        ]
    except AttributeError, OverflowError, TypeError, ValueError:
        raise arguments.invalid("init", allowed, init) from None

"""nutpie's NUTS on a compiled kernel. All use of nutpie's private interface is in this module."""

import importlib.util
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.errors import SamplingError
from bayesreg.sampling.kernel import BoundKernel, UserData
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.settings import Settings
from bayesreg.sampling.starts import Shape

STATISTICS = {
    "lp": "logp",
    "diverging": "diverging",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
    "energy": "energy",
}
"""nutpie's name for each of ArviZ's."""

_POLL = 0.1  # seconds


def stepping_for(settings: Settings, has_groups: bool, shape: Shape) -> dict[str, Any]:
    """nutpie's settings for the integrator and its step size."""
    # nutpie accepts at about its target, and Stan well above. Group effects and walls need Stan's
    # shorter steps, and so do the tails under the integrator for normal posteriors.
    caution = {"near normal": 2, "walled": 4, "other": 2.5 if has_groups else 1}[shape]
    stepping = {"target_accept": 1 - (1 - settings.adapt_delta) / caution}
    if shape != "near normal":
        return stepping
    # This integrator is exact for a standard normal, so its steps could grow until they go round in
    # circles. Three of the longest make half a turn. The tails of group SDs need shorter ones.
    longest = 0.7 if has_groups else 1.1
    return stepping | {
        "exact_normal_trajectory": True,
        "max_step_size": longest,
        "step_size_jitter": 0.3,
    }


@dataclass
class Chain:
    kernel: BoundKernel
    size: int
    start: Callable[[np.random.Generator, int], Floats]
    """Of the generator and the number of starts that failed."""
    finish: Callable[[Floats], Any]
    """Runs on the chain's thread, on its positions after warm-up and thinning."""
    generator: np.random.Generator
    stepping: dict[str, Any]
    finished: int = 0

    def record_progress(self, chains: list[Any]) -> None:
        self.finished = chains[0].finished_draws


type Trace = tuple[Any, dict[str, NDArray[Any]]]
"""The result of `finish`, and the statistics after warm-up."""


def run_chains(
    chains: list[Chain], settings: Settings, cores: int, progress: Progress
) -> list[Trace]:
    """Each chain is a sampler of its own, so its draws depend on nothing but its generator."""
    library, stop = _extension(), threading.Event()
    with ThreadPoolExecutor(cores) as pool:
        try:
            runs = [pool.submit(_run, library, chain, settings, stop) for chain in chains]
            while (state := wait(runs, _POLL, FIRST_EXCEPTION)).not_done:
                for run in state.done:
                    run.result()
                done = sum(chain.finished for chain in chains) / (len(chains) * settings.iter)
                progress.show("Sampling", done)
            return [run.result() for run in runs]
        finally:
            stop.set()


def _extension() -> Any:
    """nutpie's Rust module alone. Its package imports ArviZ and Matplotlib, which takes 1.5 s."""
    name = "nutpie._lib"
    if name not in sys.modules:
        package = importlib.util.find_spec("nutpie")
        spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
        assert spec is not None
        assert spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]


def _run(library: Any, chain: Chain, settings: Settings, stop: threading.Event) -> Trace:
    if stop.is_set():
        raise InterruptedError
    # nutpie would store every position, warm-up included. The kernel keeps just the wanted ones here.
    counters = np.array([-settings.warmup, settings.thin], np.int64)
    positions = np.empty((settings.draws_per_chain, chain.size))
    sampler = _start(library, chain, settings, UserData([counters, positions]))
    try:
        while not stop.is_set():
            with suppress(TimeoutError):
                sampler.wait(_POLL)
                chain.finished = settings.iter
                assert counters[0] == settings.iter - settings.warmup
                return chain.finish(positions), _statistics(sampler.take_results(), settings)
    except BaseException as error:
        if type(error).__name__ not in ("RuntimeError", "PanicException"):  # Rust's has no module
            raise
        cause = " ".join(str(error).partition("Stack backtrace")[0].split())
        raise SamplingError(
            f"the sampler failed. Check init and the priors. It said: {cause}"
        ) from None
    sampler.abort()
    raise InterruptedError


def _start(library: Any, chain: Chain, settings: Settings, store: UserData) -> Any:
    bound, size, attempts = chain.kernel, chain.size, count()
    bound(np.zeros(size))
    tuning = library.PyNutsSettings.Diag(int(chain.generator.integers(2**63)))
    tuning.update(
        {
            "num_chains": 1,
            "num_tune": settings.warmup,
            "num_draws": settings.iter - settings.warmup,
            "maxdepth": settings.max_treedepth,
        }
    )
    tuning.update(chain.stepping)
    sizes: dict[str, int] = {}  # new_variables fills it
    model = library.PyMcModel(
        library.LogpFunc(bound.kernel.log_density.address, bound.user_data.address, bound),
        library.ExpandFunc(size, 1, bound.kernel.keep_position.address, store.address, store),
        library.PyVariable.new_variables(["unused"], ["float64"], [(1,)], sizes, {}),
        size,
        sizes,
        {},
        lambda seed: chain.start(chain.generator, next(attempts)),
        None,
    )
    return library.PySampler.from_pymc(
        tuning,
        1,
        model,
        library.ProgressType.none(),
        chain.record_progress,
        int(1000 * _POLL),
        library.PyStorage.arrow(),
    )


def _statistics(results: Any, settings: Settings) -> dict[str, NDArray[Any]]:
    _, (statistics,) = results.get_arrow_trace()
    return {
        ours: np.asarray(statistics.column(theirs).to_numpy())[settings.warmup :]
        for ours, theirs in STATISTICS.items()
    }

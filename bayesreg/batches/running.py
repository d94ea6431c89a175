"""Run tasks that each fit a model, one after another or on any executor."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    wait,
)
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypedDict

from bayesreg import arguments
from bayesreg.errors import BayesregError, SamplingError, listing
from bayesreg.record import Record
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.settings import (
    Execution,
    Settings,
    checked_execution,
    checked_settings,
    inherited,
)
from bayesreg.sampling.threads import one_blas_thread

_POLL = 0.2  # seconds
_MOST_SUBMITTED = 1000


class Sampling(TypedDict, total=False):
    """As in `brm`. By default, refits have the fit's own settings."""

    chains: int
    iter: int
    warmup: int
    thin: int
    control: Mapping[str, float]
    cores: int
    silent: int
    refresh: int


@dataclass(frozen=True)
class Outcomes[T]:
    """By name, in the order of the tasks."""

    results: dict[str, T]
    failures: dict[str, BaseException]

    @property
    def complaint(self) -> str:
        name, error = next(iter(self.failures.items()))
        cause = str(error) if isinstance(error, BayesregError) else repr(error)
        total = len(self.results) + len(self.failures)
        names = listing(self.failures, 4)
        return f"{len(self.failures)} of {total} fits failed ({names}). For {name}: {cause}"

    def error(self) -> BayesregError:
        first = next(iter(self.failures.values()))
        error = (type(first) if isinstance(first, BayesregError) else SamplingError)(self.complaint)
        error.__cause__ = None if isinstance(first, BayesregError) else first
        return error


@dataclass(frozen=True)
class Runner:
    executor: Executor | None
    execution: Execution

    @classmethod
    def of(cls, executor: Any, execution: Execution, cores: object) -> Runner:
        """An executor already uses the CPUs, so there each fit takes one unless `cores` is given."""
        executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if not isinstance(executor, Executor | None):
            raise arguments.invalid(
                "executor", "a concurrent.futures.Executor or a Dask client", executor
            )
        is_shared = executor is not None and cores is None
        return cls(executor, replace(execution, cores=1) if is_shared else execution)

    @property
    def of_each(self) -> Execution:
        return replace(self.execution, messages=False, progress=False)

    def run[T](
        self,
        tasks: Mapping[str, Callable[[], T]],
        recall: Callable[[str], T | None],
        keep: Callable[[str, T], None],
    ) -> Outcomes[T]:
        """Those that `recall` knows are not run. `keep` gets each new result as it comes.

        A failure stops no other task. It is an error only if they all fail.
        """
        done: dict[str, Any] = {
            name: found for name in tasks if (found := recall(name)) is not None
        }
        waiting = {name: task for name, task in tasks.items() if name not in done}
        with Progress(self.execution.progress) as progress:

            def show() -> None:
                progress.show(f"Fitted {len(done):,} of {len(tasks):,}", len(done) / len(tasks))

            for name, outcome in self._completed(waiting, show):
                done[name] = outcome
                if not isinstance(outcome, BaseException):
                    keep(name, outcome)
        failures = {name: done[name] for name in tasks if isinstance(done[name], BaseException)}
        outcomes = Outcomes({name: done[name] for name in tasks if name not in failures}, failures)
        if failures and not outcomes.results:
            raise outcomes.error()
        return outcomes

    def _completed(
        self, tasks: Mapping[str, Callable[[], Any]], show: Callable[[], None]
    ) -> Iterator[tuple[str, Any]]:
        if self.executor is None:
            for name, task in tasks.items():
                show()
                yield name, _attempt(task)
            return
        queue = iter(tasks.items())
        running: dict[Future[Any], str] = {}
        try:
            while (more := list(islice(queue, _MOST_SUBMITTED - len(running)))) or running:
                for name, task in more:
                    try:
                        running[self.executor.submit(_attempt, task)] = name
                    except RuntimeError as error:  # it is broken, or shut down
                        yield name, error
                show()
                for future in wait(running, _POLL, FIRST_COMPLETED).done:
                    outcome = CancelledError() if future.cancelled() else future.exception()
                    yield running.pop(future), outcome or future.result()
        finally:
            for future in running:
                future.cancel()


def refitting(fit: Record, executor: Any, options: Mapping[str, Any]) -> tuple[Settings, Runner]:
    arguments.supported(options, Sampling.__annotations__)
    cores = options.get("cores")
    execution = checked_execution(cores, options.get("silent", 1), options.get("refresh"))
    return checked_settings(**inherited(fit.settings, options)), Runner.of(
        executor, execution, cores
    )


def _attempt(task: Callable[[], Any]) -> Any:
    try:
        # The number of BLAS threads differs between executors, and would reach the last bits.
        with one_blas_thread():
            return task()
    except Exception as error:
        return error

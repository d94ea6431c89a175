"""Several whole fits, each perhaps with a file of its own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from bayesreg.batches.running import Outcomes, Runner
from bayesreg.errors import ArgumentError, ConvergenceWarning, warn
from bayesreg.fitting import Request, reusable, sampled, save_or_warn
from bayesreg.record import Record
from bayesreg.results.convergence import problems


def obtain_all(requests: Mapping[str, Request], runner: Runner) -> Outcomes[Record]:
    """Files are read and written here, so workers need not share a disk.

    Each request's path gets a dash and its name appended.
    """
    paths = {name: each.path and _with_name(each.path, name) for name, each in requests.items()}

    files = [str(path).casefold() for path in paths.values() if path]
    if len(set(files)) < len(files):
        raise ArgumentError("names that differ only in case would share a file on many systems.")

    def keep(name: str, fit: Record) -> None:
        if path := paths[name]:
            save_or_warn(fit, path)

    outcomes = runner.run(
        {
            name: partial(sampled, replace(x, execution=runner.of_each))
            for name, x in requests.items()
        },
        lambda name: reusable(replace(requests[name], path=paths[name])),
        keep,
    )
    for name, fit in outcomes.results.items():
        for problem in problems(fit):
            warn(f"{name}: {problem}", ConvergenceWarning)
    fits = {name: replace(fit, path=paths[name]) for name, fit in outcomes.results.items()}
    return replace(outcomes, results=fits)


def _with_name(path: Path, name: str) -> Path:
    return path.with_name(f"{path.stem}-{quote(name, ' ')}.nc")

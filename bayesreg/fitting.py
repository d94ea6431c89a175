"""From a checked request to a fit: reuse the saved one, or sample and save."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
import pandas as pd

from bayesreg.errors import CacheWarning, ConvergenceWarning, inform, warn
from bayesreg.model.propriety import check_prior_predicts
from bayesreg.record import Record
from bayesreg.results.convergence import problems
from bayesreg.sampling.diagnostics import diagnose
from bayesreg.sampling.settings import Execution, Settings
from bayesreg.specification.specification import Specification
from bayesreg.store.changes import changes
from bayesreg.store.sealed_file import check_writable, existing_fit

REFIT_RULES = ("on_change", "never", "always")


@dataclass(frozen=True)
class Request:
    model: Specification
    rows: pd.DataFrame
    settings: Settings
    any_seed: bool
    """The user named no seed, so a saved fit matches whichever it has."""
    execution: Execution
    path: Path | None = None
    file_refit: str = "on_change"


def obtain(request: Request) -> Record:
    if (fit := reusable(request)) is None:
        fit = replace(sampled(request), path=request.path)
        if request.path is not None:
            save_or_warn(fit, request.path)
    # A report that re-renders from a saved fit must show its problems too.
    for problem in problems(fit):
        warn(problem, ConvergenceWarning)
    return fit


def reusable(request: Request) -> Record | None:
    """The saved fit if it will do. If not, the file is known to be writable."""
    if request.path is None:
        return None
    if (fit := _saved(request, request.path, request.file_refit)) is None:
        check_writable(request.path)
    return fit


def _saved(request: Request, path: Path, file_refit: str) -> Record | None:
    content = existing_fit(path)
    if content is None or file_refit == "always":
        return None

    from bayesreg.store.netcdf import read_fit

    saved, settings = read_fit(content, path), request.settings
    if request.any_seed:
        settings = msgspec.structs.replace(settings, seed=saved.settings.seed)
    changed = "; ".join(changes(saved, request.model, request.rows, settings))
    if not (changed or saved.defects):
        # The same model, perhaps in other words. What was learned stays as the draws knew it.
        pairs = zip(saved.model.outcomes, request.model.outcomes, strict=True)
        outcomes = tuple(msgspec.structs.replace(old, formulas=new.formulas) for old, new in pairs)
        model = msgspec.structs.replace(saved.model, outcomes=outcomes, priors=request.model.priors)
        if list(saved.draws.labelled(model)) != list(saved.columns):
            model = saved.model
        model = msgspec.structs.replace(model, has_dropped_rows=request.model.has_dropped_rows)
        return replace(saved, model=model, rows=request.rows)
    reason = _explain_staleness(saved, changed)
    if file_refit == "never":
        warn(
            f'The fit in {path.name} is stale, but file_refit="never" keeps it. {reason}',
            CacheWarning,
        )
        return saved
    if request.execution.messages:
        inform(f"Refitting {path.name}. {reason}")
    elif saved.defects or _may_have_misread(saved, changed):
        # Published numbers may change although the request did not, so silent=2 does not hide it.
        warn(f"Refitting {path.name}. {reason}", CacheWarning)
    return None


def _explain_staleness(saved: Record, changed: str) -> str:
    """Return why `saved` is not reused, given what `changes` found."""
    if saved.defects:
        return f"The release that sampled it {', and '.join(saved.defects)}."
    if _may_have_misread(saved, changed):
        return (
            f"Changed: {changed}. It was saved by bayesreg 0.1.0, which lost the levels of Arrow "
            "dictionaries, split a level that had two dtypes or Unicode forms, closed gaps in "
            "series, and ignored cmc and center in update()."
        )
    return f"Changed: {changed}."


def _may_have_misread(saved: Record, changed: str) -> bool:
    """Whether a fault of the release that saved the fit can explain `changed`."""
    is_earlier_release = saved.versions.get("bayesreg") == "0.1.0" != _versions().get("bayesreg")
    return is_earlier_release and ("the data" in changed or "the formula" in changed)


def sampled(request: Request) -> Record:
    from bayesreg.sampling.run import sample

    model, settings = request.model, request.settings
    draws, cautions = sample(model, model.table(request.rows), settings, request.execution)
    diagnostics = diagnose(draws.labelled(model), request.execution.cores)
    return Record(model, settings, request.rows, draws, diagnostics, cautions, _versions())


def from_prior(fit: Record) -> Record:
    """The same model with exact draws from its priors."""
    from bayesreg.sampling.run import sample

    if fit.settings.sample_prior == "only":
        return fit
    check_prior_predicts(fit.model, "predicting from the prior")
    settings = msgspec.structs.replace(fit.settings, sample_prior="only")
    draws, _ = sample(fit.model, fit.table, settings, Execution(1, False, False))
    return replace(
        fit,
        settings=settings,
        draws=draws,
        diagnostics=pd.DataFrame(),
        cautions=[],
        kept=(),
        path=None,
    )


def save_or_warn(fit: Record, path: Path) -> None:
    from bayesreg.store.netcdf import write_fit

    try:
        write_fit(fit, path)
    except Exception as error:  # whatever went wrong, the draws must reach the user
        warn(f"The fit was not saved: {error} Save it elsewhere with save().", CacheWarning)


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    libraries = ("bayesreg", "pymc", "pytensor", "numba", "nutpie", "bambi", "numpy", "scipy")
    return {name: version(name) for name in libraries}

"""Keep criteria with a fit, and in its file."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesreg import arguments
from bayesreg.batches.running import Sampling
from bayesreg.comparison import r_squared, recipes
from bayesreg.comparison.elpd import Elpd
from bayesreg.errors import (
    ArgumentError,
    BayesregError,
    CacheWarning,
    CriterionWarning,
    SavedFitError,
    warn,
)
from bayesreg.evidence.marginal_likelihood import MarginalLikelihood, marglik_recipe
from bayesreg.fitting import save_or_warn
from bayesreg.kept import Kept, Recipe, current
from bayesreg.record import Record
from bayesreg.results.predictor import Options
from bayesreg.store.locking import lock_file
from bayesreg.store.sealed_file import check_writable, existing_fit, read_sealed

_RECIPES: dict[str, Callable[..., Recipe]] = {
    **recipes.BY_NAME,
    "bayes_R2": r_squared.bayes_recipe,
    "loo_R2": r_squared.loo_recipe,
    "marglik": marglik_recipe,
}


def criteria_of(fit: Record) -> dict[str, Any]:
    criteria = current(fit.kept)
    for name, kept in criteria.items():
        if kept.is_outdated and name.endswith("R2"):  # a table of draws cannot show its problems
            warn(kept.problems[-1], CriterionWarning)
    return {name: _shown(fit, kept) for name, kept in criteria.items()}


def _shown(fit: Record, kept: Kept) -> Any:
    if kept.name == "marglik":
        return MarginalLikelihood.of(fit, kept)
    return kept.table.copy() if kept.name.endswith("R2") else Elpd(fit, kept)


def with_criteria(
    fit: Record,
    names: str | Sequence[str],
    overwrite: bool,
    path: Path | None,
    options: Mapping[str, Any],
) -> Record:
    wanted = _recipes(fit, arguments.texts("criterion", names), options)
    target = path or fit.path
    # The file may hold what this object lacks: an earlier call's result, or another process's.
    in_file = _kept_in_file(fit, target, may_be_new=path is not None)
    known = _merged([*(in_file or ()), *fit.kept])
    added = [recipe.result(() if overwrite else known) for recipe in wanted]
    for kept in added:
        for problem in getattr(_shown(fit, kept), "problems", kept.problems):
            warn(problem, CriterionWarning)
    added = [kept for kept in added if kept.table.iloc[:, 0].notna().all()]  # or a refit failed
    result = replace(fit, kept=_merged([*known, *added]), path=target)
    is_new = in_file is not None and (overwrite or _contents(in_file) != _contents(result.kept))
    if target and is_new:
        _update_file(result, target)
    return result


def _update_file(fit: Record, path: Path) -> None:
    """Add the criteria of `fit` to `path`, unless another fit has replaced it meanwhile."""
    try:
        with lock_file(path):
            if (saved_criteria := _kept_in_file(fit, path, may_be_new=True)) is not None:
                save_or_warn(replace(fit, kept=_merged([*saved_criteria, *fit.kept])), path)
    except (TimeoutError, SavedFitError) as error:  # the computed criteria must reach the user
        _warn_not_saved(f"{str(error).rstrip('.')}.")


def _warn_not_saved(reason: str) -> None:
    warn(f"The criterion is not saved: {reason} To keep it, save() the result.", CacheWarning)


def _recipes(fit: Record, names: list[str], options: Mapping[str, Any]) -> list[Recipe]:
    """Each option goes to the criteria that take it."""
    sampling = {*Sampling.__annotations__, "executor"}
    more = {
        "loo": sampling if options.get("reloo") else set(),
        "kfold": sampling,
        "bayes_R2": set(Options.__annotations__),
    }
    taken = {
        name: set(inspect.getfullargspec(_RECIPES[name]).kwonlyargs) | more.get(name, set())
        for name in (arguments.choice("criterion", name, _RECIPES) for name in names)
    }
    if "newdata" in options:
        raise ArgumentError("a criterion for other data cannot be kept with the fit.")
    arguments.supported(options, set().union(*taken.values()))
    return [
        _RECIPES[name](fit, **{key: options[key] for key in own & options.keys()})
        for name, own in taken.items()
    ]


def _kept_in_file(fit: Record, path: Path | None, may_be_new: bool) -> tuple[Kept, ...] | None:
    """None unless this fit may be written there. Any other must not be overwritten."""
    from bayesreg.store.netcdf import read_fit

    if path is None:
        return None
    if may_be_new and existing_fit(path) is None:
        check_writable(path)
        return ()
    try:
        saved = read_fit(read_sealed(path), path)
    except BayesregError as error:
        reason = str(error)
    else:
        if saved.has_draws_of(fit):
            return saved.kept
        reason = f"{path} now holds another fit."
    _warn_not_saved(reason)
    return None


def _contents(kept: Sequence[Kept]) -> list[set[tuple[str, str]]]:
    return [set(_keys(kept)), set(_keys(list(current(kept).values())))]


def _keys(kept: Sequence[Kept]) -> list[tuple[str, str]]:
    return [(each.name, repr(sorted(each.options.items()))) for each in kept]


def _merged(kept: Sequence[Kept]) -> tuple[Kept, ...]:
    """The last for each name and options, in the order of those last ones."""
    last = {key: j for j, key in enumerate(_keys(kept))}
    return tuple(kept[j] for j in sorted(last.values()))

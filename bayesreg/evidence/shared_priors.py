"""Refuse a comparison of marginal likelihoods that a scale-dependent default prior would decide."""

from collections.abc import Hashable, Mapping

from bayesreg.errors import PriorError
from bayesreg.priors.keys import Key
from bayesreg.results.default_priors import (
    describe_unusable_priors,
    find_scale_dependent_defaults,
    get_family_parameter,
)
from bayesreg.specification.specification import Specification


def check_defaults_shared(models: Mapping[str, Specification]) -> None:
    """Raise unless each parameter with a scale-dependent default prior is shared by all `models`.

    A model shares it if it has the same parameter on the same link scale, under the default prior or
    under a user's prior that equals it.
    """
    defaults = {name: find_scale_dependent_defaults(model) for name, model in models.items()}
    keys_by_identity = {
        name: {
            _identify_parameter(model, key): key
            for key, is_conditional in zip(model.parameters, model.joint_prior.given, strict=True)
            if not is_conditional
        }
        for name, model in models.items()
    }

    def is_shared(model: Specification, key: Key, other_name: str) -> bool:
        other_key = keys_by_identity[other_name].get(_identify_parameter(model, key))
        return other_key is not None and (
            other_key in defaults[other_name]
            or _get_density(model, key) == _get_density(models[other_name], other_key)
        )

    messages = []
    for name, model in models.items():
        unshared = {
            key: prior_key
            for key, prior_key in defaults[name].items()
            if not all(is_shared(model, key, other_name) for other_name in models)
        }
        if unshared:
            messages.append(f"In {name}, {describe_unusable_priors({}, unshared)}")
    if messages:
        summary = (
            "the models differ in parameters with default priors, so there is no Bayes factor."
        )
        raise PriorError("\n".join([summary, *messages]))


def _get_density(model: Specification, key: Key) -> object:
    return model.joint_prior.densities[model.positions([key])[0]]


def _identify_parameter(model: Specification, key: Key) -> Hashable:
    """Return a value that is equal for the parameters of two models that have the same meaning."""
    family, dpar = get_family_parameter(model, key)
    # An intercept has the link of its own formula. Every other default follows the link of mu.
    link = family.link_of(dpar) if key.class_ == "Intercept" else family.link
    is_response_scale = dpar.startswith("mu") or key.class_ != "Intercept"
    if family.definition.models_log and is_response_scale:
        link = "log" if link == "identity" else f"{link} of log"
    response_names = sorted(outcome.resp for outcome in model.outcomes)
    response_index = response_names.index(key.resp) if key.resp else 0
    interactions = (tuple(sorted(name.split(":"))) for name in (key.coef, key.group))
    return key.class_, key.dpar, key.nlpar, response_index, link, *interactions

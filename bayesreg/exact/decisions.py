"""A go/no-go rule on posterior probabilities under several priors."""

from collections.abc import Mapping

from bayesreg.errors import listing
from bayesreg.formula.printing import number_text


def decision(probability: float, threshold: float) -> str:
    return "go" if probability > threshold else "no-go"


def verdict(claim: str, decisions: Mapping[str, str], threshold: float) -> str:
    """Says whether the decision depends on the prior."""
    rule = f"For {claim}, the rule is to go if Post.Prob is above {number_text(threshold)}."
    under = {
        each: listing((name for name, own in decisions.items() if own == each), 20)
        for each in ("go", "no-go")
    }
    if all(under.values()):
        return (
            f"{rule} The decision changes with the prior: go under {under['go']}, and no-go under "
            f"{under['no-go']}."
        )
    scope = " under every prior" * (len(decisions) > 1)
    return f"{rule} The decision is {'go' if under['go'] else 'no-go'}{scope}."

"""The kinds of term. Each owns its columns, default priors, parameters, names and contribution."""

from bayesreg.terms.gaussian_process import ApproximateProcess, ExactProcess
from bayesreg.terms.group import Group
from bayesreg.terms.latent import Imputed, Measured
from bayesreg.terms.nonlinear import Nonlinear
from bayesreg.terms.partial_correlations import PartialCorrelations
from bayesreg.terms.population import Population
from bayesreg.terms.scalar import Scalar
from bayesreg.terms.serial import Serial
from bayesreg.terms.shrinkage import Shrinkage
from bayesreg.terms.simplex import Simplex
from bayesreg.terms.smooth import Smooth
from bayesreg.terms.special import Special
from bayesreg.terms.specific import Specific
from bayesreg.terms.thresholds import Thresholds

type AnyTerm = (
    ApproximateProcess
    | ExactProcess
    | Group
    | Imputed
    | Measured
    | Nonlinear
    | PartialCorrelations
    | Population
    | Scalar
    | Serial
    | Shrinkage
    | Simplex
    | Smooth
    | Special
    | Specific
    | Thresholds
)

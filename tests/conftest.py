import os
import sys

import pytest
from support import IRIS_FORMULA, IRIS_PRIORS, simulated

import bayesreg as br


@pytest.fixture(scope="session", autouse=True)
def kernel_folder(tmp_path_factory):
    """The tests start from an empty kernel cache, unless BAYESREG_CACHE_DIR names one."""
    directory = tmp_path_factory.getbasetemp()
    shared = directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory
    return os.environ.setdefault("BAYESREG_CACHE_DIR", str(shared / "cache"))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def iris():
    return br.datasets.iris()


@pytest.fixture
def data():
    return simulated()


@pytest.fixture(scope="session")
def iris_fit():
    return br.brm(IRIS_FORMULA, br.datasets.iris(), prior=IRIS_PRIORS, sample_prior=True, seed=1)


@pytest.fixture(scope="session")
def fit():
    prior = br.set_prior("normal(0, 5)")
    return br.brm("y ~ x * g + scale(z)", simulated(), prior=prior, sample_prior=True, seed=1)


@pytest.fixture
def no_sampling(monkeypatch):
    """Fails the test if anything reaches the compiler or the sampler."""
    monkeypatch.setattr("bayesreg.sampling.run.kernel_for", lambda *_: pytest.fail("it sampled"))

"""A saved fit on a machine with other rounding, and with columns that are named like constants."""

import numpy as np
import pandas as pd
import pytest
from support import planted_fit, simulated

import bayesreg as br
from bayesreg.record import Record
from bayesreg.sampling.settings import Settings
from bayesreg.specification.building import specify
from bayesreg.store.changes import changes

SETTINGS = Settings("no", 1, 2, 1, 1, 1, "random", 0.8, 10, "pymc")
DATA = simulated(90).assign(w=np.linspace(1, 3, 90), u=np.resize(np.arange(1.0, 7), 90))


def create_record(formula, data=DATA, **options):
    """Return a fit without draws, which is all that `changes` reads."""
    model, table = specify(formula, data, **options)
    return Record(model, SETTINGS, table.rows, None, None, [], {})


def list_changes(saved, requested):
    return list(changes(saved, requested.model, requested.rows, SETTINGS))


def simulate_another_blas(monkeypatch):
    """Perturb the input of eigh, which rotates tied eigenvectors, and flip every second one."""
    generator, eigh, norm = np.random.default_rng(0), np.linalg.eigh, np.linalg.norm

    def compute_eigh(matrix):
        noise = 1e-15 * np.abs(matrix).max() * generator.normal(size=matrix.shape)
        values, vectors = eigh(matrix + noise + noise.T)
        return values, vectors * np.resize([-1, 1], len(values))

    monkeypatch.setattr(np.linalg, "eigh", compute_eigh)
    monkeypatch.setattr(np.linalg, "norm", lambda *x, **options: norm(*x, **options) * (1 + 4e-16))


@pytest.mark.parametrize(
    "terms",
    [
        "s(x, k = 60)",
        "s(w, u, k = 20)",
        "s(x, by = g) + s(z, by = w)",
        "t2(x, z)",
        "s(w, bs = 'cc')",
        "poly(x, 8) + ns(z, 4)",
        "gp(poly(w, 1))",
        "gp(x, k = 8, by = g)",
    ],
)
def test_another_blas_causes_no_refit(terms, monkeypatch):
    saved = create_record(f"y ~ {terms}")
    simulate_another_blas(monkeypatch)
    assert list_changes(saved, create_record(f"y ~ {terms}")) == []


@pytest.mark.parametrize("terms", ["gp(sqrt(w))", "offset(sqrt(w))"])
def test_last_bits_of_a_function_cause_no_refit(terms, monkeypatch):
    from bayesreg.design import evaluation

    saved, sqrt = create_record(f"y ~ {terms}"), evaluation._TABLE["sqrt"]
    monkeypatch.setitem(evaluation._TABLE, "sqrt", lambda x: sqrt(x) * (1 + 3e-15))
    requested = create_record(f"y ~ {terms}")
    assert requested.model != saved.model
    assert list_changes(saved, requested) == []


def test_last_bits_of_a_covariance_matrix_cause_no_refit():
    matrix = pd.DataFrame(np.eye(3) + 0.3, list("abc"), list("abc"))
    saved, rounded, changed = (
        create_record("y ~ (1 | gr(g, cov = A))", data2={"A": matrix * factor})
        for factor in (1, 1 + 1e-15, 1.001)
    )
    assert (list_changes(saved, rounded), list_changes(saved, changed)) == ([], ["data2"])


def test_the_dtype_of_a_date_causes_no_refit():
    dates = pd.Series(pd.to_datetime(np.resize(["2024-01-01", "2024-02-01"], len(DATA))))
    saved = create_record("y ~ factor(day)", DATA.assign(day=dates))
    for column in (dates.dt.date, dates.dt.as_unit("ms"), dates.astype(str)):
        assert list_changes(saved, create_record("y ~ factor(day)", DATA.assign(day=column))) == []
    shifted = create_record("y ~ factor(day)", DATA.assign(day=dates + pd.Timedelta(days=1)))
    assert list_changes(saved, shifted) == ["the data ('day')"]


def test_another_label_of_a_number_causes_a_refit_only_if_a_prior_may_differ():
    formula, integers = "y ~ factor(u)", DATA.assign(u=DATA.u.astype(int) * 10**5)
    saved, floats = create_record(formula, integers), integers.astype({"u": float})
    assert list_changes(saved, create_record(formula, floats)) == []
    prior = br.set_prior("normal(0, 1)", coef="factoru2eP05")
    assert list_changes(saved, create_record(formula, floats, prior=prior))


def test_a_change_below_the_precision_of_float32_causes_a_refit():
    saved = create_record("y ~ u")
    requested = create_record("y ~ u", DATA.assign(u=DATA.u + 1e-9))
    assert list_changes(saved, requested) == ["the data ('u')"]


def test_a_small_change_of_a_stated_prior_causes_a_refit():
    saved, requested = (
        create_record("y ~ x", prior=br.set_prior(f"normal(0, {sd})")) for sd in (1e-7, 2e-7)
    )
    assert list_changes(saved, requested) == ["the prior of 'b_x'"]


@pytest.mark.filterwarnings("ignore::bayesreg.DataWarning")
def test_a_dropped_row_that_scales_the_covariate_of_a_smooth_causes_a_refit():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 0))
    saved = create_record("y ~ s(scale(x))", data)
    data.loc[0, "x"] = 50.0
    assert "dropped rows" in list_changes(saved, create_record("y ~ s(scale(x))", data))[0]


@pytest.mark.parametrize("name", ["pi", "T", "F", "Inf"])
def test_a_column_that_starts_or_stops_shadowing_a_constant_causes_a_refit(name):
    formula = f"y ~ I(x + pmin({name}, 5))"
    constant, column = create_record(formula), create_record(formula, DATA.assign(**{name: DATA.w}))
    assert list_changes(constant, column)[0] == f"the data ({name!r})"
    assert list_changes(column, constant)[0] == f"the data ({name!r})"
    unused_column = create_record("y ~ x", DATA.assign(**{name: DATA.w}))
    assert list_changes(create_record("y ~ x"), unused_column) == []


def test_a_name_in_new_data_keeps_the_meaning_that_it_had_in_the_fit():
    values, with_column = {"b_IxMUpi": 2.0, "sigma": 1.0}, DATA.assign(pi=DATA.w)
    constant_fit = planted_fit("y ~ 0 + I(x * pi)", DATA, None, values)
    np.testing.assert_allclose(constant_fit.posterior_epred(with_column)[0], 2 * np.pi * DATA.x)
    column_fit = planted_fit("y ~ 0 + I(x * pi)", with_column, None, values)
    np.testing.assert_allclose(column_fit.posterior_epred(with_column)[0], 2 * DATA.w * DATA.x)
    with pytest.raises(br.BayesregError, match="no column 'pi'"):
        column_fit.posterior_epred(DATA)

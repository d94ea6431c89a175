"""Fits that bayesreg 0.1.0 saved: all open, and `file=` reuses only those that were right."""

import shutil
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray
from scipy import stats
from support import ROOT, planted_fit

import bayesreg as br
from bayesreg.store.defects import mark_defects

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")  # of 50 draws

DEFECTS = {
    "series-with-gaps": "counted a gap in a series as one time step",
    "power-of-zero": "a non-linear formula had no finite gradient",
    "weights": "unweighted means",
    "members": "two levels of one value",
}
INDICES = np.arange(24)
DATA = pd.DataFrame({"y": np.sin(INDICES), "h": np.resize(["p", "q"], 24)})
REQUESTS = {
    # 0.1.0 had other labels for these levels, and widened the float32 exactly.
    "labels": (
        "y ~ scale(x) + day + power + (1 | dose:h)",
        DATA.assign(
            x=(INDICES / 10).astype(np.float32),
            day=pd.Categorical(pd.to_datetime(INDICES // 12, unit="D")),
            power=pd.Categorical([Decimal(f"{index % 5 // 3 + 1}E+5") for index in INDICES]),
            dose=pd.Categorical([Decimal("1.00"), Decimal("1.25"), Decimal("1.50")] * 8),
        ),
    ),
    "dictionary": (
        "y ~ h",
        pa.table(DATA.assign(h=pd.Categorical(DATA.h, ["q", "p"]))),
    ),
    "members": ("y ~ (1 | mm(a, b))", DATA.assign(a=INDICES % 4 * 10**5, b=INDICES % 3 * 1e5)),
}
SETTINGS = {"chains": 1, "iter": 300, "warmup": 250, "seed": 1}


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(ROOT / "tests/recorded/release-0.1.0", tmp_path / "fits")


def repeat_request(fit, **options):
    options |= SETTINGS | {"file": fit.path}
    return br.brm(fit.formula, fit.data, prior=list(fit.model.priors), **options)


def load_with_defect(directory, name):
    with pytest.warns(br.CacheWarning, match=DEFECTS[name]):
        return br.load(directory / name)


@pytest.mark.parametrize("name", DEFECTS)
def test_a_wrong_fit_opens_whole_and_keeps_its_warning_when_saved_again(name, directory):
    fit = load_with_defect(directory, name)
    stored = xarray.load_dataset(fit.path, group="posterior", engine="h5netcdf")
    for variable, values in stored.items():
        np.testing.assert_array_equal(fit.idata["posterior"][variable], values)
    assert np.isfinite(fit.log_lik()).all()
    assert DEFECTS[name] in " ".join(str(fit).split())
    fit.save(fit.path)
    load_with_defect(directory, name)


@pytest.mark.parametrize("name", DEFECTS)
def test_a_wrong_fit_is_refitted_once_with_the_reason(name, directory, capsys):
    old = load_with_defect(directory, name)
    new = repeat_request(old)
    assert DEFECTS[name] in capsys.readouterr().err
    assert not new.has_draws_of(old)
    assert repeat_request(br.load(old.path)).has_draws_of(new)
    assert capsys.readouterr().err == ""


def test_the_reason_is_a_warning_when_messages_are_off_or_refitting_is(directory):
    old = load_with_defect(directory, "weights")
    with pytest.warns(br.CacheWarning, match="keeps it.*unweighted means"):
        assert repeat_request(old, file_refit="never").has_draws_of(old)
    with pytest.warns(br.CacheWarning, match="Refitting.*unweighted means"):
        repeat_request(old, silent=2)


@pytest.mark.parametrize("name", ["series", "power", "measured-response", "weights-default-priors"])
def test_a_right_fit_is_reused(name, directory, no_sampling):
    old = br.load(directory / name)
    content = old.path.read_bytes()
    assert repeat_request(old).has_draws_of(old)
    assert old.path.read_bytes() == content


def test_a_right_fit_is_reused_although_its_levels_have_other_labels(directory, no_sampling):
    old, (formula, data) = br.load(directory / "labels"), REQUESTS["labels"]
    assert "day1970M01M0200:00:00" in old.fixef().index
    for fit in (old, br.brm(formula, data, file=old.path, **SETTINGS)):
        assert fit.has_draws_of(old)
        np.testing.assert_allclose(fit.posterior_epred(data), old.posterior_epred(), atol=1e-6)


@pytest.mark.parametrize(
    ("form", "has_defect"),
    [
        ("a * (x - 1)^b", True),
        ("(1 - exp(-a * zero))^b", True),
        ("a * x^b^zero + sqrt(a * zero)", True),
        ("pow(fmax(x - a, 0.0), b)", True),
        ("a * x^b + a * zero", False),
        ("a * b^zero", False),
    ],
)
def test_only_a_base_that_can_be_zero_is_a_defect(form, has_defect):
    data = DATA.assign(x=INDICES + 1, zero=INDICES % 2)
    values = {"b_a_Intercept": np.ones((1, 4)), "b_b_Intercept": 1.0, "sigma": 1.0}
    fit = planted_fit(br.bf(f"y ~ {form}", "a + b ~ 1", nl=True), data, None, values)
    assert bool(mark_defects(fit).defects) == has_defect


def test_a_misread_dictionary_is_refitted_with_the_reason(directory, monkeypatch):
    monkeypatch.setattr("bayesreg.fitting._versions", lambda: {"bayesreg": br.__version__})
    assert "hq" in br.load(directory / "dictionary").fixef().index
    with pytest.warns(br.CacheWarning, match="lost the levels of Arrow dictionaries"):
        fit = br.brm(*REQUESTS["dictionary"], file=directory / "dictionary", silent=2, **SETTINGS)
    assert "hp" in fit.fixef().index


def test_a_wrong_r_squared_warns_when_it_is_read(directory):
    fit = br.load(directory / "measured-response")
    kept = tuple(result.mark_outdated("It is wrong.") for result in fit.kept)
    with pytest.warns(br.CriterionWarning, match="It is wrong"):
        assert "bayes_R2" in replace(fit, kept=kept).criteria


@pytest.mark.filterwarnings("ignore::bayesreg.CriterionWarning")
def test_a_wrong_criterion_is_shown_with_its_fault_and_never_reused(directory):
    fit = br.load(directory / "measured-response")
    stored = fit.criteria["loo"]
    assert "own latent value" in " ".join(stored.problems)
    draws, data = fit.as_draws_df(), fit.data
    means = draws[["b_Intercept"]].to_numpy() + draws[["b_x"]].to_numpy() * data.x.to_numpy()
    log_lik = stats.norm.logpdf(data.y, means, np.hypot(draws[["sigma"]].to_numpy(), 0.5))
    in_sample = np.log(np.exp(log_lik).mean(axis=0)).sum()
    updated = br.load(fit.add_criterion("loo").path)
    for result in (fit.loo(), updated.criteria["loo"]):
        assert result.estimates["Estimate"].iloc[:2].sum() == pytest.approx(in_sample)
    assert stored.estimates["Estimate"].iloc[:2].sum() != pytest.approx(in_sample, abs=0.1)
    assert updated.criteria["bayes_R2"].equals(fit.criteria["bayes_R2"])


def test_a_right_criterion_is_not_marked(directory):
    assert not br.load(directory / "series").criteria["loo"].kept.is_outdated

import hashlib
import os
import pickle
import subprocess
import sys

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import ROOT, run_python, simulated

import bayesreg as br
from bayesreg.store import sealed_file

PRIORS = br.set_prior("normal(0, 5)") + br.set_prior("normal(0, 3)", class_="sigma")
CALL = {"formula": "y ~ scale(x) + g", "data": simulated(), "prior": PRIORS, "seed": 1}


@pytest.fixture
def path(tmp_path):
    br.brm(**CALL, file=tmp_path / "fit")
    return tmp_path / "fit.nc"


def assert_same(one, other):
    assert repr(one) == repr(other)
    assert_frame_equal(one.as_draws_df(), other.as_draws_df(), check_exact=True)
    assert_frame_equal(one.data, other.data)
    assert_frame_equal(one.prior, other.prior)
    xarray.testing.assert_identical(one.idata, other.idata)
    assert np.array_equal(one.log_lik(ndraws=5, seed=1), other.log_lik(ndraws=5, seed=1))


def test_a_fit_comes_back_whole_and_arviz_opens_it(fit, tmp_path):
    fit.save(tmp_path / "b13.01")
    assert [path.name for path in tmp_path.iterdir()] == ["b13.01.nc"]
    assert_same(br.load(tmp_path / "b13.01"), fit)
    opened = arviz.from_netcdf(tmp_path / "b13.01.nc")
    for group in fit.idata.children:
        xarray.testing.assert_equal(opened[group].to_dataset(), fit.idata[group].to_dataset())
    assert opened["sample_stats"]["diverging"].dtype == bool


def test_a_fit_can_go_to_another_process(fit):
    assert_same(pickle.loads(pickle.dumps(fit)), fit)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([5] * 60, name="id"),
        pd.Index([f"r/{j}" for j in range(60)]),
        pd.date_range("2020", periods=60, tz="UTC"),
        pd.MultiIndex.from_product([["a", "b"], np.arange(30) / 2], names=["site", None]),
    ],
)
def test_awkward_names_and_indexes_survive(data, index, tmp_path):
    frame = data.rename(columns={"y": "größe (cm)", "x": "a/b, c"}).set_axis(index)
    frame["g"] = pd.Categorical(frame.g.map({"a": "é/1", "b": "<b>,", "c": "c d"}))
    frame["chain"], frame["n"] = frame.z > 0, np.arange(60)
    fit = br.brm("`größe (cm)` ~ `a/b, c` + g + chain + n", frame, seed=1, file=tmp_path / "fit")
    loaded = br.load(tmp_path / "fit")
    assert list(loaded.fixef().index) == ["Intercept", "aDbc", "gcd", "géD1", "chainTRUE", "n"]
    assert_frame_equal(loaded.data, frame.drop(columns="z"), check_freq=False)
    assert np.array_equal(loaded.posterior_epred(frame), fit.posterior_epred())


@pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")
@settings(max_examples=25)
@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs"]), max_size=6), min_size=3, max_size=3)
)
def test_any_labels_survive_or_are_refused(tmp_path_factory, labels):
    frame = simulated(6).assign(g=np.resize(np.array(labels, object), 6))
    try:
        fit = br.brm("y ~ factor(g)", frame, prior=PRIORS, sample_prior="only", iter=20)
    except br.DataError, br.FormulaError:
        return
    file = tmp_path_factory.mktemp("labels") / "fit"
    fit.save(file)
    assert_same(br.load(file), fit)


@pytest.mark.parametrize(
    "change",
    [
        {"formula": "y~scale( x )+g"},
        {"data": simulated().assign(z=0.0, extra="a")},
        {"data": simulated().convert_dtypes().astype({"g": "category"}).rename(index=str)},
        {"prior": list(reversed(PRIORS))},
        {"prior": br.set_prior(["normal(0,5.0)", "normal(0, 6/2)"], class_=["b", "sigma"])},
        {"cores": 1, "silent": 2},
        {"seed": None},
        {"control": {"adapt_delta": 0.8}, "warmup": 1000},
    ],
)
def test_what_cannot_affect_the_draws_causes_no_refit(path, change, request, monkeypatch):
    request.getfixturevalue("no_sampling")
    monkeypatch.setattr("bayesreg.fitting._versions", lambda: {"pymc": "99"})
    content = path.read_bytes()
    fit = br.brm(**CALL | change, file=path)
    assert_frame_equal(fit.fixef(), br.load(path).fixef())
    assert fit.data.index.equals((CALL | change)["data"].index)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"control": {"adapt_delta": 0.95}}, "adapt_delta (from 0.8 to 0.95)"),
        ({"iter": 3000}, "iter (from 2000 to 3000)"),
        ({"seed": 2}, "seed (from 1 to 2)"),
        ({"sample_prior": True}, "sample_prior"),
        ({"init": 0}, "init"),
        ({"formula": "y ~ x + g"}, "the formula (was y ~ scale(x) + g)"),
        ({"data": simulated().assign(x=lambda frame: frame.x + 1e-12)}, "the data ('x')"),
        ({"data": simulated().astype({"g": pd.CategoricalDtype(list("cba"))})}, "the data ('g')"),
        ({"prior": PRIORS[:1]}, "the prior of 'sigma'"),
    ],
)
def test_what_affects_the_draws_causes_a_refit_that_names_it(path, change, named, capsys):
    with pytest.warns(br.CacheWarning, match="stale") as caught:
        kept = br.brm(**CALL | change, file=path, file_refit="never")
    assert named in str(caught[0].message)
    assert_same(kept, br.load(path))
    refitted = br.brm(**CALL | change, file=path)
    assert named in capsys.readouterr().err
    assert_same(refitted, br.brm(**CALL | change))
    assert_same(refitted, br.load(path))


@pytest.mark.filterwarnings("ignore::bayesreg.DataWarning")
def test_a_dropped_row_still_counts_when_a_scaling_learns_from_it(data, tmp_path, capsys):
    data.loc[0, "y"] = np.nan
    br.brm("y ~ scale(x)", data, seed=1, file=tmp_path / "fit")
    data.loc[0, "x"] = 50.0
    br.brm("y ~ scale(x)", data, seed=1, file=tmp_path / "fit")
    assert "dropped rows that a term learns from" in capsys.readouterr().err


def test_unused_levels_count_where_a_term_numbers_them(data, tmp_path, capsys):
    for levels in ("abc", "abxc"):
        frame = data.astype({"g": pd.CategoricalDtype(list(levels))})
        br.brm("y ~ as.numeric(g)", frame, seed=1, file=tmp_path / "fit")
    assert "its levels" in capsys.readouterr().err


def test_an_update_of_a_fit_with_dropped_rows_matches_its_file(data, tmp_path, request):
    data.loc[:2, "z"] = np.nan
    with pytest.warns(br.DataWarning):
        fit = br.brm("y ~ scale(x) + z", data, seed=1, file=tmp_path / "fit")
    request.getfixturevalue("no_sampling")
    assert_same(fit.update(file=tmp_path / "fit"), fit)


def test_always_refits(path):
    assert (
        br.brm(**CALL | {"seed": 2}, file=path, file_refit="always").seed == br.load(path).seed == 2
    )


def test_a_reused_fit_repeats_its_warnings(tmp_path):
    for _ in range(2):
        with pytest.warns(br.ConvergenceWarning):
            br.brm(**CALL, iter=40, file=tmp_path / "fit")


def test_a_missing_folder_is_created_and_an_impossible_one_refused_first(path, request):
    br.brm(**CALL, file=path.parent / "a" / "b" / "fit")
    assert (path.parent / "a" / "b" / "fit.nc").exists()
    request.getfixturevalue("no_sampling")
    with pytest.raises(br.SavedFitError, match="cannot write"):
        br.brm(**CALL, file=path / "fit")


def test_a_full_disk_keeps_the_old_file_and_returns_the_new_fit(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    content = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(br.CacheWarning, match="not saved.*No space"):
        assert br.brm(**CALL | {"seed": 2}, file=path).seed == 2
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_a_process_killed_while_writing_leaves_the_old_file(path):
    content = path.read_bytes()
    code = (
        "import os, sys, bayesreg as br; os.fsync = lambda _: os._exit(9)\n"
        "br.brm('Sepal.Length ~ 1', br.datasets.iris(), sample_prior='only', file=sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True).returncode == 9
    assert path.read_bytes() == content


def test_processes_that_share_a_file_all_end_with_a_whole_fit(path):
    code = (
        "import sys, bayesreg as br\n"
        "for seed in range(15):\n"
        "    br.brm('Sepal.Length ~ 1', br.datasets.iris(), sample_prior='only', silent=2,\n"
        "           seed=seed + 100 * int(sys.argv[2]), file=sys.argv[1])\n"
        "    assert br.load(sys.argv[1]).nobs() == 150"
    )
    with xarray.open_datatree(path, engine="h5netcdf"):
        command = [sys.executable, "-W", "error::UserWarning", "-c", code, path]
        children = [subprocess.Popen([*command, str(number)]) for number in range(3)]
        assert [child.wait() for child in children] == [0, 0, 0]
    assert list(path.parent.iterdir()) == [path]


def test_no_flipped_byte_or_truncation_goes_unnoticed(path):
    content, generator = path.read_bytes(), np.random.default_rng(0)
    for at in [0, *generator.integers(len(content), size=50), *range(-52, 0)]:
        flipped = bytearray(content)
        flipped[at] ^= 0xFF
        for damaged in (flipped, content[: max(at % len(content), 1024)]):
            path.write_bytes(damaged)
            with pytest.raises(br.DamagedFitError):
                br.load(path)


def test_a_damaged_fit_is_moved_aside_and_refitted(path):
    for number in (1, 2):
        damaged = path.read_bytes()[:-100]
        path.write_bytes(damaged)
        with pytest.warns(br.CacheWarning, match=f"damaged.*fit.nc.damaged-{number}"):
            fit = br.brm(**CALL, file=path)
        assert path.with_name(f"fit.nc.damaged-{number}").read_bytes() == damaged
        assert_same(br.load(path), fit)


@pytest.mark.parametrize("kind", ["text", "netcdf", "export", "newer"])
def test_other_files_are_an_error_and_stay_untouched(path, fit, kind, request):
    request.getfixturevalue("no_sampling")
    if kind == "text":
        path.write_text("results")
    elif kind == "netcdf":
        fit.idata.to_netcdf(path, engine="h5netcdf")
    elif kind == "export":
        with xarray.open_datatree(path, engine="h5netcdf") as tree:
            tree.load()
        tree.to_netcdf(path, engine="h5netcdf")
    else:
        sealed = path.read_bytes()[:-36] + (sealed_file.FORMAT + 1).to_bytes(4, "little")
        path.write_bytes(sealed + hashlib.sha256(sealed).digest())
    content = path.read_bytes()
    for use in (br.load, fit.save, lambda file: br.brm(**CALL, file=file, file_refit="always")):
        with pytest.raises(
            br.SavedFitError, match="newer" if kind == "newer" else "not a bayesreg fit"
        ):
            use(path)
    assert path.read_bytes() == content


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")
def test_saving_keeps_permissions_and_links(path, fit):
    link = path.with_name("link.nc")
    link.symlink_to(path)
    path.chmod(0o600)
    fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert br.load(path).formula == fit.formula


def test_the_file_holds_no_unused_column(data, tmp_path):
    br.brm("y ~ x", data.assign(name="a private name"), seed=1, file=tmp_path / "fit")
    assert b"private" not in (tmp_path / "fit.nc").read_bytes()


def test_reading_and_testing_a_saved_fit_imports_no_sampler(iris_fit, tmp_path):
    iris_fit.save(tmp_path / "fit")
    code = """
import sys, bayesreg as br
fit = br.load("fit")
fit = br.brm(fit.formula, br.datasets.iris(), prior=fit.prior, sample_prior=True, file="fit")
print(fit, fit.fixef(), fit.prior, fit.summarise_draws(), fit.hypothesis("Speciessetosa > 5"))
heavy = "pymc pytensor numba nutpie bambi matplotlib sklearn scipy.stats arviz".split()
assert not set(heavy) & set(sys.modules), set(heavy) & set(sys.modules)
"""
    assert "Hypothesis" in run_python(code, cwd=tmp_path).stdout


def test_a_fit_of_format_1_still_opens():
    fit = br.load(ROOT / "tests/recorded/format-1")
    expected = pd.read_csv(ROOT / "tests/recorded/format-1.csv", index_col=0)
    assert_frame_equal(fit.posterior_summary(), expected)
    draws = fit.as_draws_df()
    matrix = br.model_matrix(fit.formula, fit.data)
    means = draws[[f"b_{name}" for name in matrix]].to_numpy() @ matrix.to_numpy().T
    np.testing.assert_allclose(fit.posterior_epred(), means)


def test_a_fit_of_format_2_still_opens():
    """Five responses with special terms of every kind, and too few draws to mean anything."""
    fit = br.load(ROOT / "tests/recorded/format-2")
    expected = pd.read_csv(ROOT / "tests/recorded/format-2.csv", index_col=0)
    assert_frame_equal(fit.posterior_summary(), expected, check_frame_type=False)
    for resp, means in pd.read_csv(ROOT / "tests/recorded/format-2-log-lik.csv").items():
        np.testing.assert_allclose(fit.log_lik(resp=resp).mean(axis=0), means, rtol=1e-5)


def test_a_fit_of_format_3_still_opens():
    """Pooled over two data sets, each a series of dates with gaps."""
    fit = br.load(ROOT / "tests/recorded/format-3")
    expected = pd.read_csv(ROOT / "tests/recorded/format-3.csv", index_col=0)
    np.testing.assert_allclose(fit.fitted()[["Estimate"]], expected)

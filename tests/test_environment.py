"""Independence of the home directory, the umask, PyTensor's settings and the order of imports."""

import ast
import os
import re
import shutil
import stat
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy import stats
from support import ROOT, planted_fit, run_python, simulated

import bayesreg as br
from bayesreg.model.layout import Layout
from bayesreg.model.rows import Rows
from bayesreg.sampling import kernel_cache
from bayesreg.sampling.progress import Progress
from bayesreg.sampling.pytensor_directories import redirect_unwritable_directories

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses $HOME and POSIX permissions")
SINGLE_PRECISION = {"floatX": "float32", "warn_float64": "raise", "cast_policy": "custom"}


@pytest.fixture
def structure(iris_fit):
    return Layout(iris_fit.model, Rows.of(iris_fit.model, iris_fit.table)).structure


@posix_only
def test_results_need_no_writable_home_directory(iris_fit, tmp_path):
    iris_fit.save(tmp_path / "fit")
    (temporary_directory := tmp_path / "temporary, it's").mkdir()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("XDG_", "MPL", "PYTENSOR"))
    }
    # No user, root included, can create a directory under a regular file.
    environment |= {"HOME": str(tmp_path / "fit.nc/home"), "TMPDIR": str(temporary_directory)}
    code = "import bayesreg as br; f = br.load('fit'); f.report('page'); print(f.log_lik().sum())"
    process = run_python(code, env=environment, cwd=tmp_path)
    assert float(process.stdout) == iris_fit.log_lik().sum()
    assert not list(temporary_directory.iterdir())


@posix_only
@pytest.mark.parametrize(
    ("home", "flags", "rc_line", "expected"),
    [
        ("writable", "floatX=float32", "", []),
        ("unwritable", "floatX=float32", "", ["base_compiledir"]),
        ("unwritable", "base_compiledir={writable}", "base_compiledir={unwritable}", []),
        ("unwritable", "", "base_compiledir={writable}", []),
        ("writable", "compiledir={unwritable}", "", ["compiledir"]),
        ("writable", "", "base_compiledir={unwritable}", ["base_compiledir"]),
    ],
)
def test_only_unwritable_pytensor_directories_are_redirected(
    home, flags, rc_line, expected, tmp_path, monkeypatch
):
    paths = {"writable": tmp_path / "new/directory", "unwritable": tmp_path / "rc/directory"}
    (tmp_path / "rc").write_text(f"[global]\n{rc_line.format(**paths)}")
    monkeypatch.setenv("HOME", str(paths[home]))
    monkeypatch.setenv("PYTENSORRC", str(tmp_path / "rc"))
    monkeypatch.setenv("PYTENSOR_FLAGS", flags := flags.format(**paths))
    redirect_unwritable_directories()
    assert os.environ["PYTENSOR_FLAGS"].startswith(flags)
    assert re.findall(r",(\w+)=", os.environ["PYTENSOR_FLAGS"]) == expected
    assert list(tmp_path.iterdir()) == [tmp_path / "rc"]


def test_pytensor_settings_change_no_prediction():
    import pytensor

    from bayesreg.model import numerical

    data, values = simulated(), {"b_Intercept": 0.1, "b_x": 1.3, "sigma": 0.7, "nu": 4.1}
    fit = planted_fit("y ~ x", data, "student", values)
    numerical._graph.cache_clear()
    with pytensor.config.change_flags(**SINGLE_PRECISION):
        log_likelihood = fit.log_lik()[0]
        probabilities = numerical.inverse_link("cloglog", data.x.to_numpy())
        assert pytensor.config.floatX == "float32"
    expected = stats.t.logpdf(data.y, 4.1, 0.1 + 1.3 * data.x, 0.7)
    np.testing.assert_allclose(log_likelihood, expected, rtol=1e-12)
    np.testing.assert_allclose(probabilities, -np.expm1(-np.exp(data.x)), rtol=1e-12)


def test_pytensor_settings_change_no_draw_of_a_custom_family():
    import pytensor

    def predict():
        family = br.custom_family(
            "gumbel", "Gumbel", ["mu", "beta"], ["identity", "log"], [None, 0]
        )
        fit = planted_fit("y ~ 1", simulated(), family, {"b_Intercept": 0.1, "beta": 0.7})
        return fit.posterior_predict(seed=1)

    with pytensor.config.change_flags(**SINGLE_PRECISION):
        draws = predict()
    np.testing.assert_array_equal(draws, predict())


def test_pytensor_settings_do_not_change_the_pymc_model():
    import pytensor

    data = simulated()
    fit = planted_fit("y ~ 0 + x", data, None, {"b_x": np.ones((1, 4)), "sigma": 0.7})
    with pytensor.config.change_flags(**SINGLE_PRECISION):
        model = fit.to_pymc()
    assert {variable.dtype for variable in model.value_vars} == {"float64"}
    log_likelihood = model.compile_logp(model.observed_RVs, mode="FAST_COMPILE")
    point = {name: np.full_like(value, 0.3) for name, value in model.initial_point().items()}
    expected = stats.norm.logpdf(data.y, 0.3 * data.x, np.exp(0.3)).sum()
    assert log_likelihood(point) == pytest.approx(expected, rel=1e-12)


@pytest.mark.slow
def test_pytensor_settings_change_no_draw_of_the_bambi_backend():
    import pytensor

    options = {"formula": "y ~ x", "data": simulated(), "backend": "bambi", "seed": 1}
    with pytensor.config.change_flags(**SINGLE_PRECISION, numba__fastmath=False):
        fit = br.brm(**options)
    np.testing.assert_allclose(fit.fixef(), br.brm(**options).fixef(), rtol=1e-12)


def test_every_blas_is_limited_in_a_fresh_process():
    code = """
from bayesreg.sampling.threads import one_blas_thread
with one_blas_thread():
    import scipy.linalg, threadpoolctl
    pools = threadpoolctl.threadpool_info()
    print(max((x["num_threads"] for x in pools if x["user_api"] == "blas"), default=1))
"""
    assert run_python(code, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}).stdout.strip() == "1"


@posix_only
@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_a_cached_kernel_follows_the_umask(umask, structure, tmp_path, monkeypatch):
    cached_directory = kernel_cache._kernels_folder() / kernel_cache._key(structure)

    def copy_kernel(build_directory, *_):
        for path in cached_directory.iterdir():
            shutil.copyfile(path, build_directory / path.name)

    monkeypatch.setattr(kernel_cache, "_compile", copy_kernel)
    previous_umask = os.umask(umask)
    try:
        kernel_cache._build(
            tmp_path / "kernels" / cached_directory.name, structure, Progress(False)
        )
    finally:
        os.umask(previous_umask)
    for path in tmp_path.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o777 if path.is_dir() else 0o666) & ~umask


@pytest.mark.parametrize("library", ["numpy", "scipy", "numba", "llvmlite", "pytensor", "pymc"])
def test_the_kernel_key_includes_the_version_of(library, monkeypatch):
    environment, version = kernel_cache._environment(), kernel_cache.version
    monkeypatch.setattr(kernel_cache, "version", lambda x: "99" if x == library else version(x))
    assert kernel_cache._environment.__wrapped__() != environment


def test_the_structure_is_not_on_the_command_line(structure, tmp_path, monkeypatch):
    commands, popen = [], subprocess.Popen

    def start_empty_process(command, **options):
        commands.append(command)
        return popen([sys.executable, "-c", ""], **options)

    monkeypatch.setattr(subprocess, "Popen", start_empty_process)
    long_structure = [structure] * 1000
    assert len(msgspec.json.encode(long_structure)) > 32_767
    kernel_cache._compile(tmp_path, long_structure, Progress(False))
    assert len(subprocess.list2cmdline(commands[0])) < 1000


def list_imports(path):
    """Return the dotted names that a source file imports, also inside functions."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def list_source_files(dotted_name):
    """Return the modules and subpackages of bayesreg that importing `dotted_name` executes."""
    parts = dotted_name.split(".")
    prefixes = [ROOT.joinpath(*parts[:length]) for length in range(2, len(parts) + 1)]
    paths = [path for x in prefixes for path in (x.with_suffix(".py"), x / "__init__.py")]
    return [path for path in paths if parts[0] == "bayesreg" and path.exists()]


def test_the_kernel_key_covers_all_source_that_the_compiler_imports():
    pending, visited = [ROOT / "bayesreg/sampling/compiler.py"], set()
    while pending:
        visited.add(path := pending.pop())
        pending += {file for x in list_imports(path) for file in list_source_files(x)} - visited
    packages = {Path(path.relative_to(ROOT).parts[1]).stem for path in visited}
    assert {"families", "loops", "terms"} <= packages
    # These only raise errors and format text.
    assert packages - set(kernel_cache.KERNEL_PACKAGES) <= {
        "arguments",
        "display",
        "errors",
        "limits",
    }


def test_every_imported_library_is_declared():
    def normalise_name(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = set(map(normalise_name, project["dependencies"]))
    modules = {
        x.split(".")[0] for path in ROOT.glob("bayesreg/**/*.py") for x in list_imports(path)
    }
    # IPython and pyarrow are imported only to handle objects that the user created with them.
    modules -= {*sys.stdlib_module_names, "bayesreg", "IPython", "pyarrow"}
    distributions = packages_distributions()
    assert "arviz_stats" in modules
    assert not {x for x in modules if declared.isdisjoint(map(normalise_name, distributions[x]))}

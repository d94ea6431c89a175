"""Short runs of the fault campaigns, and surroundings that a first fit has to cope with."""

import io
import os
import shutil
import sys
from pathlib import Path
from random import Random

import pytest
from campaigns import fits, kernels
from support import run_python

import bayesreg as br
from bayesreg.batches.journal import run_with_journal
from bayesreg.batches.running import Runner
from bayesreg.model.layout import Layout
from bayesreg.model.rows import Rows
from bayesreg.sampling import kernel_cache, nuts, progress
from bayesreg.sampling.settings import Execution

posix_only = pytest.mark.skipif(os.name != "posix", reason="signals a process group")


@pytest.fixture
def structure(iris_fit):
    return Layout(iris_fit.model, Rows.of(iris_fit.model, iris_fit.table)).structure


@pytest.fixture
def kernel(structure, kernel_folder, tmp_path):
    """A copy in a cache of the test's own."""
    relative = Path("kernels", kernel_cache._key(structure))
    return shutil.copytree(kernel_folder / relative, tmp_path / relative)


def test_kills_while_saving_lose_no_fit(tmp_path):
    assert fits.kill_while_saving(tmp_path, Random(1), 2).total() == 2


def test_damaged_fits_are_moved_aside_however_little_is_left(tmp_path):
    assert fits.damage(tmp_path, Random(1), 5).total() == 10
    path = tmp_path / "fit.nc"
    for size in (0, 3, 100):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.warns(br.CacheWarning, match="damaged"):
            fits.small_fit(1, file=path)


def test_no_damaged_kernel_is_loaded(kernel):
    assert kernels.damage_each_file(kernel, Random(1), 5).total() == 11 * len([*kernel.iterdir()])


def test_loading_a_kernel_writes_nothing_and_starts_no_process_pool(kernel, tmp_path):
    before = {path: path.read_bytes() for path in kernel.iterdir()}
    environment = os.environ | {
        "BAYESREG_CACHE_DIR": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator",
    }
    refuse = (
        "import multiprocessing.process as p, bayesreg.sampling.kernel_cache as k\n"
        "k._build = p.BaseProcess.start = None\n"
    )
    run_python(refuse + kernels.FIT, env=environment)
    assert {path: path.read_bytes() for path in kernel.iterdir()} == before


def test_a_kernel_of_source_that_changed_meanwhile_is_not_kept(structure, tmp_path, monkeypatch):
    folder = tmp_path / kernel_cache._key(structure)
    monkeypatch.setattr(kernel_cache, "_compile", lambda *_: None)
    monkeypatch.setattr(kernel_cache, "version", lambda name: "99")
    with pytest.raises(br.SamplingError, match="Restart Python"):
        kernel_cache._build(folder, structure, progress.Progress(False))
    assert not list(tmp_path.iterdir())


def test_a_closed_terminal_does_not_cost_the_fit(iris_fit, iris, monkeypatch):
    attempts = []

    class Closed(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            attempts.append(text)
            raise OSError(5, "Input/output error")

    monkeypatch.setattr(sys, "stderr", Closed())
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(nuts, "_POLL", 0.001)
    assert br.brm("Sepal.Length ~ Species", iris, seed=1).nobs() == 150
    assert attempts


def test_a_journal_cut_anywhere_resumes_with_the_right_results(tmp_path):
    runner, path = Runner(None, Execution(1, False, False)), tmp_path / "journal.jsonl"
    tasks = {"a": lambda: 1.5, "b": lambda: [2]}
    run_with_journal(runner, tasks, str, path)
    content = path.read_bytes()
    for size in range(0, len(content), 5):
        path.write_bytes(content[:size])
        for each in (tasks, dict.fromkeys(tasks, pytest.fail)):
            assert run_with_journal(runner, each, str, path).results == {"a": 1.5, "b": [2]}


@pytest.mark.slow
def test_the_first_fit_copes_with_its_surroundings(tmp_path):
    (tmp_path / "home").touch()
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {
        "BAYESREG_CACHE_DIR": str(tmp_path / "cache, é"),
        "NUMBA_CPU_NAME": "generic",
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(temporary),
    }
    code = "import sys, pathlib; sys.path.append(pathlib.Path())" + kernels.FIT
    assert run_python(code, env=environment).stdout.startswith("0x")
    assert not list(temporary.iterdir())


@pytest.mark.slow
@posix_only
def test_kills_while_compiling_leave_a_cache_that_works(tmp_path):
    assert kernels.kill_while_compiling(tmp_path, Random(1), 2).total() == 2


@pytest.mark.slow
def test_four_processes_can_start_on_one_damaged_file(tmp_path):
    assert fits.share_a_file(tmp_path, Random(1), 5).total() == 20

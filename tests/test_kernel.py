"""The kernel cache on disk, and the processes around it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import run_python

import bayesreg as br
from bayesreg.model.layout import Layout
from bayesreg.model.rows import Rows
from bayesreg.sampling import kernel_cache

FIT = """
import bayesreg as br
fit = br.brm("Sepal.Length ~ Species", br.datasets.iris(), seed=1)
print(fit.fixef(summary=False).to_numpy().sum().hex())
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses a pseudo-terminal and signals")


def test_other_predictors_data_and_prior_scales_compile_nothing(iris_fit, data, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_build", lambda *_: pytest.fail("it compiled"))
    prior = br.set_prior("student_t(7, 0, 3)", coef="x") + br.set_prior("constant(0)", coef="z")
    assert br.brm("y ~ x * g + z", data, prior=prior, seed=1).nobs() == 60


@pytest.fixture
def copied_cache(iris_fit, kernel_folder, tmp_path):
    """A warm cache of the test's own, and the environment of a process that uses it."""
    key = kernel_cache._key(
        Layout(iris_fit.model, Rows.of(iris_fit.model, iris_fit.table)).structure
    )
    folder = tmp_path / "kernels" / key
    shutil.copytree(Path(kernel_folder, "kernels", key), folder)
    return folder, os.environ | {"BAYESREG_CACHE_DIR": str(tmp_path)}


def test_a_warm_process_loads_the_kernel_without_pymc_and_repeats_the_draws(copied_cache, iris):
    folder, environment = copied_cache
    built = (folder / "checksum").stat().st_mtime_ns
    check = (
        "import sys; assert not {'pymc', 'arviz', 'matplotlib'} & set(sys.modules)\nimport nutpie"
    )
    environment["NUMBA_CACHE_DIR"] = str(folder.parent / "numba")
    done = run_python(FIT + check, env=environment)
    here = br.brm("Sepal.Length ~ Species", iris, seed=1).fixef(summary=False).to_numpy().sum()
    assert (done.stdout.strip(), done.stderr) == (here.hex(), "")
    assert (folder / "checksum").stat().st_mtime_ns == built


def test_a_damaged_kernel_is_built_again_and_gives_the_same_draws(copied_cache):
    folder, environment = copied_cache
    before = run_python(FIT, env=environment).stdout
    machine_code = max(folder.rglob("*.nbc"), key=lambda path: path.stat().st_size)
    damaged = bytearray(machine_code.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    machine_code.write_bytes(damaged)
    assert run_python(FIT, env=environment).stdout == before
    assert machine_code.read_bytes() != damaged
    assert [path.name for path in folder.parent.iterdir()] == [folder.name]


def test_the_cache_keeps_the_most_recently_used_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "MAX_KERNELS", 2)
    for age, name in enumerate(["a" * 32, "b" * 32, "c" * 32, "building-x", "other"]):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (0, 1e6 - age))
    kernel_cache._prune(tmp_path)
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["a", "b", "o"]


@pytest.mark.slow
def test_an_unusable_cache_folder_warns_and_still_fits(tmp_path):
    (tmp_path / "file").touch()
    done = run_python(FIT, env=os.environ | {"BAYESREG_CACHE_DIR": str(tmp_path / "file")})
    assert "BAYESREG_CACHE_DIR" in done.stderr
    assert done.stdout.startswith("0x")


@pytest.mark.slow
def test_processes_can_fill_one_empty_cache_together(tmp_path):
    environment = os.environ | {"BAYESREG_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", FIT]
    children = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert len({child.communicate()[0] for child in children}) == 1
    assert [child.returncode for child in children] == [0, 0, 0]
    assert len(list((tmp_path / "kernels").iterdir())) == 1


INTERRUPTED = """
import sys, threading, bayesreg as br
try:
    br.brm("Sepal.Length ~ .", br.datasets.iris(), iter=4_000_000, chains=3, cores=2, file=sys.argv[1])
except KeyboardInterrupt:
    print("stopped with threads:", threading.active_count())
"""


@posix_only
@pytest.mark.parametrize("activity", ["Compiling", "Sampling"])
def test_a_terminal_shows_progress_and_ctrl_c_stops_cleanly(activity, copied_cache, tmp_path):
    import pty

    folder, environment = copied_cache
    if activity == "Compiling":
        shutil.rmtree(folder)
    reader, terminal = pty.openpty()
    command = [sys.executable, "-c", INTERRUPTED, str(tmp_path / "fits" / "fit")]
    with subprocess.Popen(
        command, env=environment, stderr=terminal, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while activity.encode() not in shown and time.monotonic() < deadline:
            shown += os.read(reader, 1000)
        os.killpg(child.pid, signal.SIGINT)
        output = child.communicate(timeout=30)[0]
    os.close(reader)
    assert activity.encode() in shown
    assert (child.returncode, output.strip()) == (0, b"stopped with threads: 1")
    assert not list((tmp_path / "fits").iterdir())
    assert not list(folder.parent.glob("building-*"))

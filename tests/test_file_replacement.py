"""Locks, file types and retries when a fit, a journal or a report is written."""

import errno
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest
from support import simulated

import bayesreg as br
from bayesreg.batches.journal import run_with_journal
from bayesreg.batches.running import Runner
from bayesreg.comparison import keeping
from bayesreg.sampling.settings import Execution
from bayesreg.store import locking, regular_files, sealed_file

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs and symbolic links")


def fit_model(seed, **options):
    return br.brm("y ~ x", simulated(), seed=seed, silent=2, **options)


@pytest.fixture
def path(tmp_path):
    return fit_model(1, file=tmp_path / "fit").path


def test_add_criterion_does_not_overwrite_a_fit_saved_after_its_last_read(path, monkeypatch):
    newer_fit, save_or_warn, saves = fit_model(2), keeping.save_or_warn, []

    def save_after_another_writer(fit, path):
        saves.append(pool.submit(newer_fit.save, path))
        with pytest.raises(TimeoutError):
            saves[0].result(timeout=1)
        save_or_warn(fit, path)

    monkeypatch.setattr(keeping, "save_or_warn", save_after_another_writer)
    with ThreadPoolExecutor(1) as pool:
        br.load(path).add_criterion("bayes_R2")
        saves[0].result()
    assert br.load(path).seed == 2
    assert list(path.parent.iterdir()) == [path]


def test_concurrent_criteria_are_all_saved(path, monkeypatch):
    barrier, update_file = threading.Barrier(3, timeout=120), keeping._update_file
    monkeypatch.setattr(keeping, "_update_file", lambda *x: (barrier.wait(), update_file(*x)))
    names = ["bayes_R2", "loo", "loo_R2"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(br.load(path).add_criterion, names))
    assert sorted(br.load(path).criteria) == names


def test_the_lock_is_exclusive_although_each_holder_deletes_its_file(tmp_path):
    (counter_path := tmp_path / "counter").write_text("0")

    def increment(_):
        with locking.lock_file(counter_path):
            counter_path.write_text(str(int(counter_path.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(increment, range(400)))
    assert counter_path.read_text() == "400"
    assert list(tmp_path.iterdir()) == [counter_path]


def test_a_process_holds_the_lock_until_it_is_killed(path, monkeypatch):
    code = (
        "import pathlib, sys; from bayesreg.store.locking import lock_file\n"
        "with lock_file(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    newer_fit, pipes = fit_model(2), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    monkeypatch.setattr(locking, "_LOCK_TIMEOUT", 0.2)
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.warns(br.CacheWarning, match="criterion is not saved.*held its lock"):
            assert "bayes_R2" in br.load(path).add_criterion("bayes_R2").criteria
        with pytest.raises(br.SavedFitError, match=r"held its lock.*fit\.unsaved-1\.nc"):
            newer_fit.save(path)
        assert br.load(path).seed == 1
        holder.kill()
    newer_fit.save(path)
    assert br.load(path).seed == 2
    assert sorted(file.name for file in path.parent.iterdir()) == ["fit.nc", "fit.unsaved-1.nc"]


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_saves(path, code, monkeypatch):
    def refuse_lock(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(filelock, "lock_descriptor", refuse_lock)
    fit_model(2, file=path).add_criterion("bayes_R2")
    assert (br.load(path).seed, list(br.load(path).criteria)) == (2, ["bayes_R2"])
    assert list(path.parent.iterdir()) == [path]


def test_a_fit_that_replaced_a_damaged_one_is_not_moved_aside(path, monkeypatch):
    content = path.read_bytes()
    path.write_bytes(content[:-100])

    def lock_after_another_writer(path):
        path.write_bytes(content)
        return locking.lock_file(path)

    monkeypatch.setattr(sealed_file, "lock_file", lock_after_another_writer)
    assert sealed_file.existing_fit(path) == content
    assert list(path.parent.iterdir()) == [path]


def create_null_device(path):
    try:
        os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    except PermissionError:
        pytest.skip("needs the privilege to create a device file")


@posix_only
@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("file_type", ["fifo", "directory", "device"])
def test_only_a_regular_file_is_opened_or_replaced(fit, file_type, is_linked, tmp_path):
    create = {"fifo": os.mkfifo, "directory": os.mkdir, "device": create_null_device}[file_type]
    for name in ("out.nc", "out.jsonl", "out.html"):
        create(tmp_path / f"{'target-' * is_linked}{name}")
        if is_linked:
            (tmp_path / name).symlink_to(f"target-{name}")
    expected = {path: path.lstat()[:2] for path in tmp_path.iterdir()}
    runner = Runner(None, Execution(1, False, False))
    for use_file in (
        br.load,
        fit.save,
        fit.report,
        lambda file: fit_model(1, file=file, file_refit="always"),
        lambda file: fit.add_criterion("bayes_R2", file=file),
        lambda file: run_with_journal(runner, {"task": pytest.fail}, str, file),
    ):
        with pytest.raises(br.SavedFitError, match="not a regular file"):
            use_file(tmp_path / "out")
    assert {path: path.lstat()[:2] for path in tmp_path.iterdir()} == expected


def deny_replacements(monkeypatch, denial_count):
    """Fail as Windows does while the destination is open. Return the list of delays slept."""
    replace, delays = Path.replace, []

    def replace_unless_open(source, destination):
        if len(delays) < denial_count:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(regular_files.time, "sleep", delays.append)
    return delays


def test_a_file_that_is_briefly_open_is_replaced(path, monkeypatch):
    delays = deny_replacements(monkeypatch, 3)
    fit_model(2, file=path)
    assert (len(delays), br.load(path).seed) == (3, 2)
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_stays_open_loses_neither_fit(path, monkeypatch):
    delays = deny_replacements(monkeypatch, 100)
    with pytest.warns(br.CacheWarning, match=r"Access is denied.*fit\.unsaved-1\.nc"):
        newer_fit = fit_model(2, file=path)
    assert sum(delays) < 5
    assert br.load(path).seed == 1
    assert br.load(path.with_name("fit.unsaved-1.nc")).has_draws_of(newer_fit)
    assert len(list(path.parent.iterdir())) == 2

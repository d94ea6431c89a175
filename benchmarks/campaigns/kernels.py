"""Faults around the kernel cache and the sampler. The next run must give the very same draws."""

import os
import shutil
import signal
import time
from collections import Counter

import psutil

from bayesreg.sampling import kernel_cache
from campaigns.faults import finish, flipped, full_disk, start, truncated, wait_for

DEFINITION = """
import sys, threading, bayesreg as br
def fit(**options):
    found = br.brm("Sepal.Length ~ Species", br.datasets.iris(), seed=1, silent=2, **options)
    return found.fixef(summary=False).to_numpy().sum().hex()
"""
FIT = DEFINITION + "print(fit(file=(sys.argv[1:] or [None])[0]))"
INTERRUPTED = (
    DEFINITION
    + """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
if sys.argv[2] == "sampling":
    fit()
try:
    print(flush=True)
    fit(iter=2_000_000, cores=2, file=sys.argv[1])
except KeyboardInterrupt:
    assert threading.active_count() == 1
    print(fit())
"""
)


class Machine:
    """A cache and a temporary folder of its own, and the draws that a clean run gives there."""

    def __init__(self, folder, *arguments):
        self.cache, self.temporary = folder / "cache", folder / "temporary"
        self.kernels = self.cache / "kernels"
        self.temporary.mkdir()
        began = time.monotonic()
        self.expected = finish(self.start(FIT, *arguments))[0]
        self.seconds = time.monotonic() - began
        (self.kernel,) = self.kernels.iterdir()

    def start(self, code, *arguments):
        return start(code, *arguments, BAYESREG_CACHE_DIR=self.cache, TMPDIR=self.temporary)

    def check(self, child=None):
        """That a run ends well and leaves no temporary files. Returns its warnings."""
        output, errors = finish(child or self.start(FIT))
        assert output == self.expected, (output, errors)
        assert not list(self.temporary.iterdir())
        return errors


def kill_while_compiling(folder, random, times):
    """Every second kill waits for the first machine code. Half leave the compiler as an orphan."""
    machine, counts = Machine(folder), Counter()
    while counts.total() < times:
        shutil.rmtree(machine.kernel)
        child = machine.start(FIT)
        if counts.total() % 2:
            wait_for(machine.kernels, "*/*.nbi", child)
            time.sleep(random.uniform(0, 0.2 * machine.seconds))
        else:
            wait_for(machine.kernels, "building-*", child)
            time.sleep(random.uniform(0, 0.6 * machine.seconds))
        if child.poll() is not None:
            machine.check(child)
            continue
        compilers = psutil.Process(child.pid).children()
        (os.killpg if counts.total() % 4 < 2 else os.kill)(child.pid, signal.SIGKILL)
        child.communicate()
        stage = "after" if machine.kernel.exists() else "before"
        assert machine.check() == ""
        psutil.wait_procs(compilers, timeout=1)
        left = ", a build left behind" * (list(machine.kernels.iterdir()) != [machine.kernel])
        counts[f"killed {stage} the kernel was in place; next run the same{left}"] += 1
    return counts


def damage(folder, random, times):
    return damage_each_file(Machine(folder).kernel, random, times)


def damage_each_file(kernel, random, times):
    counts = Counter()
    for path in sorted(kernel.iterdir()):
        content = path.read_bytes()
        for harm in [flipped, truncated] * times:
            path.write_bytes(harm(content, random))
            assert kernel_cache._load_if_whole(kernel) is None
            counts[f"{harm.__name__}: not loaded"] += 1
        path.unlink()
        assert kernel_cache._load_if_whole(kernel) is None
        counts["deleted: not loaded"] += 1
        path.write_bytes(content)
    assert kernel_cache._load_if_whole(kernel) is not None
    return counts


def rebuild(folder, random):
    machine, counts = Machine(folder), Counter()
    for path in sorted(machine.kernel.iterdir()):
        path.write_bytes(random.choice([flipped, truncated])(path.read_bytes(), random))
        assert machine.check() == ""
        counts["one file damaged; next run the same"] += 1
    return counts


def share_a_cache(folder, random, times):
    machine = Machine(folder)
    for number in range(times):
        shutil.rmtree(machine.cache)
        for child in [machine.start(FIT, folder / f"fit-{number}") for _ in range(4)]:
            assert finish(child) == (machine.expected, "")
        assert list(machine.kernels.iterdir()) == [machine.kernel]
    return Counter({"runs, four at once on one empty cache and one file, all the same": 4 * times})


def unusable_cache(folder, random):
    machine, counts = Machine(folder), Counter()

    def record(fault):
        warned = "BAYESREG_CACHE_DIR" in machine.check()
        counts[f"{fault}: the same draws{', with a warning' * warned}"] += 1

    for fault in ("read-only and warm", "read-only and empty"):
        paths = [machine.cache, *machine.cache.rglob("*")]
        for path in paths:
            path.chmod(0o555)
        if not os.access(machine.cache, os.W_OK):  # nothing is read-only for root
            record(fault)
        for path in paths:
            path.chmod(0o755)
        shutil.rmtree(machine.cache)
        machine.cache.mkdir()
    for path in (machine.kernel, machine.kernels, machine.cache / "locks", machine.cache):
        shutil.rmtree(machine.cache)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        record(f"a file in place of {path.relative_to(folder)}")
    machine.cache.unlink()
    machine.cache.symlink_to(folder / "missing" / "disk")
    record("a broken link")
    return counts


def overfill(folder, random):
    machine = Machine(folder)
    for _ in range(kernel_cache.MAX_KERNELS + 50):
        shutil.copytree(machine.kernel, machine.kernels / random.randbytes(16).hex())
    shutil.rmtree(machine.kernel)
    machine.check()
    assert machine.kernel.exists()
    kept = len(list(machine.kernels.iterdir()))
    assert kept == kernel_cache.MAX_KERNELS
    size = sum(path.stat().st_size for path in machine.kernels.rglob("*"))
    return Counter({f"kernels kept, in {size / 1e6:.0f} MB": kept, "deleted": 51})


def interrupt(folder, random, times, is_compiling):
    path = folder / "fit.nc"
    machine = Machine(folder, path)
    content = path.read_bytes()
    for _ in range(times):
        if is_compiling:
            shutil.rmtree(machine.kernel)
        child = machine.start(INTERRUPTED, path, "compiling" if is_compiling else "sampling")
        child.stdout.readline()
        if is_compiling:
            wait_for(machine.kernels, "building-*", child)
        time.sleep(random.uniform(0, 0.5 * machine.seconds if is_compiling else 1))
        os.killpg(child.pid, signal.SIGINT)
        assert machine.check(child) == ""
        assert path.read_bytes() == content
        assert list(machine.kernels.iterdir()) == [machine.kernel]
    return Counter({"stopped, old file intact, and the same process then fitted": times})


def fill_disk(folder, random):
    machine, counts = Machine(folder), Counter()
    size = sum(path.stat().st_size for path in machine.kernel.iterdir())
    shutil.rmtree(machine.kernel)
    for free in [0, *random.sample(range(size), 9)]:
        with full_disk(folder, free):
            last_line = machine.start(FIT).communicate()[1].strip().splitlines()[-1]
        assert "SamplingError" in last_line, last_line
        assert "No space left" in last_line, last_line
        assert not list(machine.kernels.iterdir())
        counts["an error that names the cause, and nothing left behind"] += 1
    machine.check()
    return counts

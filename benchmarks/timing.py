"""Run programs in new processes, and report their times as ratios."""

import compileall
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]


def prepare() -> None:
    """Byte-compile the package, as an installation does, and say where the figures come from."""
    compileall.compile_dir(ROOT / "bayesreg", quiet=1)
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("bambi", "pymc", "nutpie", "numba")
    )
    print(
        f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}, {libraries}"
    )


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    megabytes: float
    is_finished: bool


def timed(
    command: list[object], caches: Path, cap: float | None = None, cwd: Path = ROOT, cue: str = ""
) -> Run:
    """A new process with every compile cache under `caches`.

    It is stopped `cap` seconds after it starts, or after it first prints the line `cue`.
    """
    caches.mkdir(exist_ok=True)
    environment = os.environ | {
        "BAYESREG_CACHE_DIR": str(caches / "bayesreg"),
        "PYTENSOR_FLAGS": f"base_compiledir={caches / 'pytensor'}",
        "NUMBA_CACHE_DIR": str(caches / "numba"),
        "STAN_CACHE": str(caches),
    }
    start, text = time.perf_counter(), ""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, command)), env=environment, cwd=cwd, **options) as child:
        timer = threading.Timer(cap or 1e6, _stop, [child.pid])
        while cue and (line := child.stdout.readline()) and line.strip() != cue:
            text += line
        timer.start()
        text += child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        timer.cancel()
    if child.returncode not in (0, -signal.SIGKILL):
        sys.exit(text)
    return Run(
        seconds,
        text,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        not child.returncode,
    )


def _stop(pid: int) -> None:
    """With all descendants. CmdStan's chains are in process groups of their own."""
    parent = psutil.Process(pid)
    parent.suspend()
    for process in [*parent.children(recursive=True), parent]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def run(code: str, caches: Path, cwd: Path = ROOT) -> Run:
    return timed([sys.executable, "-c", code], caches, cwd=cwd)


@cache
def has_brms() -> bool:
    command = ["Rscript", "-e", "library(brms)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def run_r(code: str) -> str | None:
    """The output of an R program, or None if there is no R with brms on the path."""
    if not has_brms():
        return None
    done = subprocess.run(
        ["Rscript", "-"], input=f"library(brms)\n{code}", capture_output=True, text=True
    )
    return sys.exit(done.stderr) if done.returncode else done.stdout


def seconds_in(output: str) -> list[float]:
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith("seconds")]


def sampling_speed(*runs: Run) -> tuple[float, ...]:
    """The medians of effective draws per second, and of divergences, in the last three fits.

    It is empty if no fit finished.
    """
    lines = (
        x.split()[1:] for run in runs for x in run.output.splitlines() if x.startswith("measured")
    )
    found = [(float(size) / float(seconds), float(divergent)) for seconds, size, divergent in lines]
    return tuple(map(statistics.median, zip(*found[-3:], strict=True)))


def report(task: str, pairs: list[tuple[float, float]], target: float | None = None) -> None:
    """One line from (ours, the peer's) seconds. The ratio is the peer's median over ours."""
    ours, peer = map(statistics.median, zip(*pairs, strict=True))
    verdict = (
        ""
        if target is None
        else f"target {target:.2g}x {'met' if peer / ours >= target else 'MISSED'}"
    )
    print(f"{task:<52}{ours:8.3g} s{peer:9.3g} s{peer / ours:8.2f}x  {verdict}", flush=True)


def heading(peer: str) -> None:
    print(f"\n{'':<52}{'bayesreg':>10}{peer:>11}{'ratio':>9}")

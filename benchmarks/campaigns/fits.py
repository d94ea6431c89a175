"""Faults around a saved fit."""

import time
from collections import Counter

import pytest

import bayesreg as br
from campaigns.faults import finish, flipped, full_disk, start, truncated, wait_for

SAVING = """
import itertools, sys, bayesreg as br
for seed in itertools.count(int(sys.argv[2])):
    br.brm("Sepal.Length ~ 1", br.datasets.iris(), sample_prior="only", iter=20_000, seed=seed,
           file=sys.argv[1], silent=2)
    print(seed, flush=True)
"""
SHARING = """
import sys, bayesreg as br
for seed in range(int(sys.argv[2]), int(sys.argv[3])):
    call = dict(formula="Sepal.Length ~ 1", data=br.datasets.iris(), sample_prior="only", silent=2)
    assert br.brm(**call, seed=seed, file=sys.argv[1]).has_draws_of(br.brm(**call, seed=seed))
    saved = br.load(sys.argv[1])
    assert saved.has_draws_of(br.brm(**call, seed=saved.seed))
"""


def small_fit(seed, **options):
    iris = br.datasets.iris()
    return br.brm("Sepal.Length ~ 1", iris, sample_prior="only", seed=seed, silent=2, **options)


def kill_while_saving(folder, random, times):
    """Writing is a small share of the time, so every second kill waits for it to begin."""
    path, counts = folder / "fit.nc", Counter()
    for number in range(times):
        child = start(SAVING, path, 1000 * number)
        first = child.stdout.readline()
        time.sleep(random.uniform(0, 0.2))
        if number % 2:
            wait_for(folder, ".*.partial", child)
            time.sleep(random.uniform(0, 0.002))
        child.kill()
        last_returned = int((first + child.communicate()[0]).split()[-1])
        saved = br.load(path)
        assert saved.seed >= last_returned
        assert saved.has_draws_of(small_fit(saved.seed, iter=20_000))
        assert small_fit(1, file=path).has_draws_of(br.load(path))
        left = list(folder.glob(".*.partial"))
        counts["whole; killed " + ("with the new file open" if left else "at another step")] += 1
        for each in left:
            each.unlink()
    return counts


def damage(folder, random, times):
    path, counts = folder / "fit.nc", Counter()
    fit, content = small_fit(1, file=path), path.read_bytes()
    for harm in [flipped, truncated] * times:
        path.write_bytes(damaged := harm(content, random))
        with pytest.raises(br.DamagedFitError):
            br.load(path)
        with pytest.warns(br.CacheWarning, match="damaged"):
            small_fit(1, file=path)
        assert br.load(path).has_draws_of(fit)
        aside = folder / "fit.nc.damaged-1"
        assert aside.read_bytes() == damaged
        aside.unlink()
        counts[f"{harm.__name__}: refused, moved aside and refitted"] += 1
    return counts


def share_a_file(folder, random, times):
    """They start on a damaged file, which all four then want to move aside."""
    path = folder / "fit.nc"
    small_fit(0, file=path)
    path.write_bytes(flipped(path.read_bytes(), random))
    for child in [start(SHARING, path, j * times, (j + 1) * times) for j in range(4)]:
        assert "not saved" not in finish(child)[1]
    assert not list(folder.glob(".*.partial"))
    return Counter({"fits by four processes, each whole and then read back whole": 4 * times})


def fill_disk(folder, random):
    path, counts = folder / "fit.nc", Counter()
    small_fit(0, file=path)
    content = path.read_bytes()
    for free in [0, *random.sample(range(len(content) - 8192), 49)]:
        with full_disk(folder, free), pytest.warns(br.CacheWarning, match="not saved.*No space"):
            assert small_fit(1, file=path).has_draws_of(small_fit(1))
        assert path.read_bytes() == content
        assert list(folder.iterdir()) == [path]
        counts["fit returned with a warning, old file intact"] += 1
    assert small_fit(1, file=path).has_draws_of(br.load(path))
    return counts

"""Try faults and bad input on bayesreg, and print how each ended. A wrong end stops the run."""

import argparse
import random
import tempfile
import warnings
from functools import partial
from pathlib import Path

from campaigns import fits, kernels, text

import bayesreg as br

CAMPAIGNS = {
    "kill-saving": partial(fits.kill_while_saving, times=100),
    "damage-fits": partial(fits.damage, times=1000),
    "share-file": partial(fits.share_a_file, times=50),
    "kill-compiling": partial(kernels.kill_while_compiling, times=100),
    "damage-kernels": partial(kernels.damage, times=100),
    "rebuild-kernels": kernels.rebuild,
    "share-cache": partial(kernels.share_a_cache, times=3),
    "unusable-cache": kernels.unusable_cache,
    "bounded-cache": kernels.overfill,
    "interrupt-compiling": partial(kernels.interrupt, times=10, is_compiling=True),
    "interrupt-sampling": partial(kernels.interrupt, times=20, is_compiling=False),
    "oversized": text.oversized,
    "forged-fits": text.forge,
    "fuzz": partial(text.fuzz, seconds=600),
}
# These fill the disk that they are given, so they run only when they are named.
ON_A_SMALL_DISK = {"full-disk-fits": fits.fill_disk, "full-disk-kernels": kernels.fill_disk}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(CAMPAIGNS | ON_A_SMALL_DISK))
    parser.add_argument("--folder", help="where to work; by default the temporary folder")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", br.BayesregWarning)
    for name in options.names or CAMPAIGNS:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            counts = (CAMPAIGNS | ON_A_SMALL_DISK)[name](Path(folder), random.Random(options.seed))
        print(f"{name}: {counts.total():,}", flush=True)
        for outcome, count in sorted(counts.items()):
            print(f"    {count:7,} {outcome}", flush=True)


if __name__ == "__main__":
    main()

"""Effective draws per second and time to result, beside the fastest peer: `speed.py [model ...]`."""

import argparse
import dataclasses
import json
import math
import re
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import models
import pandas as pd
from timing import Run, has_brms, prepare, sampling_speed, timed

import bayesreg as br

HERE, SEEDS = Path(__file__).parent, ("1", "2", "3")
CASES = models.CASES | models.UNTUNED
_MOST_EFFECTIVE = 4000  # what a peer is credited with if it is stopped


def describe(name: str, folder: Path, for_r: bool) -> None:
    """Write what a process needs to fit it."""
    case = CASES[name]
    data = case.data().reset_index(drop=True)
    table = br.default_prior(br.bf(*case.formulas), data, case.family)
    priors = {
        "_".join(filter(None, (row.dpar, row["class"]))): [float(x) for x in found[1].split(",")]
        for _, row in table.iterrows()
        if (found := re.fullmatch(r"student_t\((.*)\)", row.prior))
    }
    fields = {name: x for name, x in dataclasses.asdict(case).items() if name != "data"}
    (folder / "case.json").write_text(json.dumps(fields | {"priors": priors}))
    data.to_feather(folder / "data")
    if for_r:
        data.to_csv(folder / "data.csv", index=False, float_format="%.8g")


def measure(
    name: str, case: models.Case, folder: Path, cap: float, with_r: bool
) -> dict[str, object]:
    def run(task: str, seeds: tuple[str, ...] = SEEDS[:1], caches: str = "") -> Run:
        program = (
            ["Rscript", HERE / "peers.R"]
            if task in ("brms", "rstanarm")
            else [sys.executable, HERE / "peers.py"]
        )
        return timed(
            [*program, task, folder, *seeds],
            folder / (caches or task),
            None if task == "bayesreg" else cap,
            cue="" if task in ("bayesreg", "result") else "ready",
        )

    def speed(done: Run) -> tuple[float, float]:
        """Effective draws per second, and divergences."""
        return sampling_speed(done) or (_MOST_EFFECTIVE / cap, math.nan)

    # Not in this process, since Linux counts its peak memory towards that of each later child.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(describe, name, folder, with_r).result()
    cold, warm = run("bayesreg"), run("bayesreg")
    # A first fit does the imports, which the peers have done by the time that they have compiled.
    ours, divergent = speed(run("bayesreg", ("0", *SEEDS)))
    their_cold = run("result")
    their_warm = run("result") if their_cold.is_finished else their_cold
    peers = [
        "nutpie",
        "low-rank",
        *["brms"] * with_r,
        *["rstanarm"] * (with_r and case.rstanarm is not None),
    ]
    runs = {peer: run(peer, SEEDS, "result") for peer in peers}
    speeds = {peer: speed(done) for peer, done in runs.items()}
    each = (f"{x} {'< ' * math.isnan(y[1])}{y[0]:.1f}" for x, y in speeds.items())
    print(f"{name}, ESS/s: bayesreg {ours:.0f},", ", ".join(each), flush=True)
    best = max(speeds, key=lambda peer: speeds[peer][0])
    return {
        "ESS/s": round(ours),
        "fastest peer": best + " (stopped)" * math.isnan(speeds[best][1]),
        "its ESS/s": speeds[best][0],
        "ratio": ours / speeds[best][0],
        "divergences": f"{divergent:.0f} / {speeds[best][1]:.0f}",
        "warm s": warm.seconds,
        "warm ratio": their_warm.seconds / warm.seconds,
        "cold s": cold.seconds,
        "cold ratio": their_cold.seconds / cold.seconds,
        "peak MB": f"{warm.megabytes:.0f} / {their_warm.megabytes:.0f}"
        + " (stopped)" * (not their_warm.is_finished),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=", ".join(CASES))
    parser.add_argument(
        "--cap", type=float, default=60, help="seconds after which a peer is stopped"
    )
    parser.add_argument("--no-r", action="store_true", help="leave out brms and rstanarm")
    options, rows = parser.parse_args(), {}
    with_r = not options.no_r and has_brms()
    prepare()
    for name in options.models or CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows[name] = measure(name, CASES[name], Path(folder), options.cap, with_r)
    table = pd.DataFrame(rows).T.infer_objects()
    print("\nPairs are bayesreg / peer. Times to result are beside Bambi or PyMC with nutpie.")
    print(table.to_string(float_format=lambda x: f"{x:,.0f}" if x >= 100 else f"{x:.3g}"))
    for kind, is_multilevel in [("Multilevel", True), ("Single-level", False)]:
        own = [x for x, case in models.CASES.items() if case.is_multilevel == is_multilevel]
        if own := [name for name in own if name in rows and not name.startswith("large")]:
            mean = statistics.geometric_mean(table.ratio[own])
            print(f"{kind}, geometric mean of {len(own)}: {mean:.3g}x")


if __name__ == "__main__":
    main()

"""How often `rater_drift` and the 0.30 rule flag a fair rater, and how soon they flag one who has shifted.

Everything runs through the whole monitor with its default settings. The defaults were chosen on other
programmes: seeds below 1,000, mostly of six items on a 1-4 scale. The real essays were seen meanwhile.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import raterwatch
from benchmarks import harness
from tests.support import panels
from tests.support.panels import Panel
from tests.support.services import ROOT

RULES = {"rater_drift": "rater_drift", "rater_bias": "0.30 rule"}
# Scale, residual SD and items.
PROGRAMMES = (("1-4", 0.5, 4), ("1-6", 0.5, 8), ("0-100", 10.0, 5))
READS, FAIR, STEADY = 1000, 200, 60
SHIFTED, UNSHIFTED, FOLLOWED = 40, 160, 150  # raters, raters, and reads after the shift

col = pl.col


def alerts(panel, **options):
    """Each rater alert, with the `number` of the rater's last read when it was raised, from 0."""
    reads = panel.frame()
    taken = panels.run(*panels.events(reads).iter_slices(200_000), scale=panel.scale, **options)
    raising = reads.select("rater", "number", raised="time")
    found = taken.alerts.filter(col("rater") != "").join_asof(raising, on="raised", by="rater", check_sortedness=False)
    return found.with_columns(who=col("rater").str.slice(1).cast(int)), taken.alerts.filter(rule="engine_shift").height


def false_alarms(seeds, scale, sd, items, **options):
    """The shares of fair raters, and of those with a steady gap of 0.3 SD, that each rule ever flags."""
    gaps = {who: (0.3 * sd * (-1) ** who, 0, READS) for who in range(STEADY)}
    runs = [alerts(Panel(seed, FAIR + STEADY, READS, items, scale, sd, gaps), **options) for seed in seeds]
    shares = {}
    for rule in RULES:
        flagged = np.concatenate([found.filter(rule=rule)["who"].unique() for found, _ in runs])
        shares[rule] = (flagged >= STEADY).sum() / (FAIR * len(seeds)), (flagged < STEADY).sum() / (STEADY * len(seeds))
    return shares, sum(shifts for _, shifts in runs)


def delays(seeds, scale, sd, items, shift, onsets=(50, 250), **options):
    """The median of the shifted reads up to the first new alert in the right direction. A miss counts as endless."""
    found = {rule: [] for rule in RULES}
    for seed in seeds:
        starts = np.random.default_rng(seed).integers(*onsets, SHIFTED, endpoint=True)
        gaps = {who: (shift * (-1) ** who, start, start + FOLLOWED) for who, start in enumerate(starts)}
        raised, _ = alerts(Panel(seed, SHIFTED + UNSHIFTED, onsets[1] + FOLLOWED, items, scale, sd, gaps), **options)
        for rule, own in found.items():
            for who, start in enumerate(starts):
                right = raised.filter(
                    col("number") >= start, rule=rule, who=who, direction=("lenient", "harsh")[who % 2]
                )
                own.append(right["number"].min() - start + 1 if right.height else np.inf)
    return {rule: np.median(own) for rule, own in found.items()}


def dealt(scores, seed, raters):
    """Each real rater's reads of one essay go together to a rater drawn at random, so that all are fair."""
    rng = np.random.default_rng(seed)
    essays = scores["response"].unique(maintain_order=True)
    first = rng.integers(raters, size=len(essays))
    deal = pl.DataFrame({"response": essays, "first": first, "step": rng.integers(1, raters, size=len(essays))})
    second = col("rater") != col("rater").filter(col("role") == "human").first().over("response")
    drawn = pl.format("r{}", (col("first") + col("step") * second) % raters)
    scores = scores.join(deal, on="response", maintain_order="left")
    return scores.with_columns(rater=pl.when(role="human").then(drawn).otherwise("rater")).drop("first", "step")


def ellipse(path, seeds):
    scores = pl.read_csv(path).drop("source")
    for raters in 230, 46:
        runs = [raterwatch.replay(dealt(scores, seed, raters), scale="1-5") for seed in seeds]
        counts = {rule: sum(run.alerts.filter(rule=rule)["rater"].n_unique() for run in runs) for rule in RULES}
        shares = ", ".join(
            f"{RULES[rule]} {count} ({count / raters / len(seeds):.1%})" for rule, count in counts.items()
        )
        print(
            f"ellipse dealt {len(seeds)} times to {raters} raters of {runs[0].raters['n'].mean():,.0f} reads: {shares}"
        )
        shifts = [run.alerts.filter(rule="engine_shift").height for run in runs]
        print(f"  engine_shift alerts in each deal: {min(shifts)} to {max(shifts)}")
    real = raterwatch.replay(scores, scale="1-5")
    flagged = real.alerts.filter(rule="rater_bias")["rater"].n_unique()
    print(f"ellipse, its {real.raters.height} real raters: the 0.30 rule flags {flagged}, and rater_drift pages:")
    pages = real.snapshot.alerts.filter(rule="rater_drift").join(
        real.snapshot.raters.select("rater", "peer_gap"), on="rater"
    )
    for page in pages.sort("rater", "raised").iter_rows(named=True):
        state = "firing" if page["cleared"] is None else "cleared"
        print("  {rater}: {value:+.2f} over {n:,} reads ({0}); {peer_gap:+.2f} over all".format(state, **page))


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--seed", type=int, default=1000, help="the first; each programme has its own")
    flags.add_argument("--repeats", type=int, default=10, help="programmes of each kind")
    flags.add_argument("--ellipse", type=Path, default=ROOT.parent / "shared/data/ellipse/scores.csv")
    args = flags.parse_args()
    draws = iter(np.arange(args.seed, args.seed + 10 * args.repeats).reshape(10, -1).tolist())

    print(f"Simulated; {harness.hardware()}")
    print(
        f"Each scale: {FAIR * args.repeats:,} fair and {STEADY * args.repeats} steady raters of {READS:,} reads,",
        end=" ",
    )
    print(f"and {SHIFTED * args.repeats} who shift by one SD after 50 to 250 reads")
    print(f"{'scale':<7}{'SD':<6}{'rule':<13}{'fair':>7}{'steady':>8}{'delay':>7}")
    for scale, sd, items in PROGRAMMES:
        shares, shifts = false_alarms(next(draws), scale, sd, items)
        delay = delays(next(draws), scale, sd, items, sd)
        for rule, name in RULES.items():
            print(f"{scale:<7}{sd:<6g}{name:<13}{shares[rule][0]:>7.1%}{shares[rule][1]:>8.1%}{delay[rule]:>7g}")
        print(f"{'':<13}false engine_shift alerts: {shifts}", flush=True)
    for case, sd, onsets in (
        ("0.5 points at SD 0.6", 0.6, (50, 250)),
        ("0.5 points at SD 0.5 from the first read", 0.5, (0, 0)),
    ):
        delay = delays(next(draws), "1-6", sd, 8, 0.5, onsets)
        print(f"Delay for {case}: " + ", ".join(f"{name} {delay[rule]:g}" for rule, name in RULES.items()))
    if args.ellipse.exists():
        ellipse(args.ellipse, next(draws)[:5])
    else:
        print(f"{args.ellipse} is absent, so the real raters are left out")


if __name__ == "__main__":
    main()

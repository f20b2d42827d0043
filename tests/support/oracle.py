"""The contract again, as plain loops over dicts, with NumPy, SciPy and scikit-learn for the statistics."""

import math
import warnings
from collections import defaultdict
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import groupby

import numpy as np
from scipy.stats import pearsonr
from sklearn.metrics import cohen_kappa_score

INDEPENDENT = ("h1", "h2", "h3", "human")


def when(event):
    return datetime.fromisoformat(event["time"])


def priority(event):
    score = -math.inf if event.get("score") is None else event["score"]
    role = ("machine", "h1", "h2", "h3", "human", "adjudicator", "expert").index(event["role"])
    texts = [event.get(name) or "" for name in ("rater", "code", "candidate")]
    return event.get("revision", 0), when(event), score, role, *texts, sorted(named_groups(event).items())


def standing(events):
    """Without the events of reads whose winner is void."""
    reads = split(events, lambda event: (*place(event), event["role"], event.get("rater") or ""))
    return [event for own in reads.values() if max(own, key=priority).get("code") != "void" for event in own]


def place(event):
    return event.get("administration", "default"), event.get("item", "default"), event["response"]


def responses(events, low, high):
    events = standing(events)
    scores = sorted((when(event), event.get("rater") or "") for event in events if event["role"] == "machine")
    seniority = [engine for _, engine in scores]
    return [resolve(key, sorted(own, key=priority), low, high, seniority) for key, own in split(events, place).items()]


def named_groups(event):
    """Only a correction can clear a dimension."""
    return {name: group for name, group in event.get("groups", {}).items() if group or event.get("revision")}


def resolve(key, events, low, high, seniority):
    by_read = defaultdict(list)
    for event in events:
        by_read[event["role"], event.get("rater") or ""].append(event)
    reads = [
        {"role": role, "rater": rater, "score": own[-1].get("score"), "time": min(map(when, own))}
        for (role, rater), own in by_read.items()
    ]
    reads.sort(key=lambda read: (read["time"], read["rater"]))
    for later in [read for read in reads if read["role"] == "h1"][1:]:
        later["rescore"] = True
    engines = [read for read in reads if read["role"] == "machine"]
    groups = {name: group for event in events for name, group in named_groups(event).items()}

    def last(role):
        return next((read for read in reversed(reads) if read["role"] == role), None)

    waiting = [read for read in reads if read["role"] == "human"]
    h1 = last("h1") or (waiting.pop(0) if waiting else None)
    h2 = last("h2") or (waiting.pop(0) if waiting else None)
    machine = min(engines, key=lambda read: seniority.index(read["rater"]), default={}).get("score")
    return {
        "administration": key[0],
        "item": key[1],
        "response": key[2],
        "candidate": ([key[2]] + [event["candidate"] for event in events if event.get("candidate")])[-1],
        "groups": {name: group for name, group in groups.items() if group},
        "seeded": last("expert") is not None,
        "machine": None if machine is None else min(max(machine, low), high),
        "h1": h1 and h1["score"],
        "h2": h2 and h2["score"],
        "time": h1 and h1["time"],
        "reads": [read for read in reads if read["role"] in INDEPENDENT and read["score"] is not None],
    }


def sd(values):
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def varies(values):
    return len(values) > 1 and np.ptp(values) > 1e-9


def correlation(x, y):
    return float(pearsonr(x, y)[0]) if varies(x) and varies(y) else None


def kappa(x, y, low, high):
    points = [math.floor(value + 0.5) for value in y]
    if len({*x, *points}) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):
        return cohen_kappa_score(list(map(int, x)), points, labels=list(range(low, high + 1)), weights="quadratic")


def split(rows, key):
    parts = defaultdict(list)
    for row in rows:
        parts[key(row)].append(row)
    return parts


def candidate_means(pairs, other):
    people = split(pairs, lambda row: (row["administration"], row["candidate"])).values()
    return ([np.mean([row[side] for row in own]) for own in people] for side in ("h1", other))


def comparison(rows, other, low, high):
    pairs = [row for row in rows if row["h1"] is not None and row[other] is not None]
    if not pairs:
        return {"n": 0, "mean_diff": None, "qwk": None}
    x, y = (np.array([row[side] for row in pairs], float) for side in ("h1", other))
    gaps = np.abs(x - np.floor(y + 0.5))

    def mean_kappa(by):
        parts = split(pairs, lambda row: row[by]).values()
        kappas = [kappa([row["h1"] for row in own], [row[other] for row in own], low, high) for own in parts]
        return np.mean(known) if (known := [value for value in kappas if value is not None]) else None

    return {
        "n": len(pairs),
        "human_mean": x.mean(),
        "human_sd": sd(x),
        "machine_mean": y.mean(),
        "machine_sd": sd(y),
        "mean_diff": x.mean() - y.mean(),
        "sd_ratio": sd(x) / sd(y) if varies(y) else None,
        "smd": (x - y).mean() / math.sqrt((sd(x) ** 2 + sd(y) ** 2) / 2) if varies(x) or varies(y) else None,
        "rmse": math.sqrt(np.mean((x - y) ** 2)),
        "r": correlation(x, y),
        "candidate_r": correlation(*candidate_means(pairs, other)),
        "qwk": kappa(x, y, low, high),
        "mean_item_qwk": mean_kappa("item"),
        "mean_administration_qwk": mean_kappa("administration"),
        "exact": np.mean(gaps == 0),
        "adjacent": np.mean(gaps <= 1),
    }


def prmse(rows):
    scored = [([read["score"] for read in row["reads"]], row["machine"]) for row in rows]
    scored = [(np.array(reads, float), machine) for reads, machine in scored if reads and machine is not None]
    counts = np.array([len(reads) for reads, _ in scored])
    if len(scored) < 2 or counts.max() < 2:
        return None
    error = sum(((reads - reads.mean()) ** 2).sum() for reads, _ in scored) / (counts - 1).sum()
    grand = sum(reads.sum() for reads, _ in scored) / counts.sum()
    between = sum(len(reads) * (reads.mean() - grand) ** 2 for reads, _ in scored)
    variance = (between - (len(scored) - 1) * error) / (counts.sum() - (counts**2).sum() / counts.sum())
    mse = (
        sum(len(reads) * (reads.mean() - machine) ** 2 for reads, machine in scored) - len(scored) * error
    ) / counts.sum()
    return 1 - mse / variance if variance > 1e-9 else None


def figures(rows, low, high):
    humans = comparison(rows, "h2", low, high)
    return comparison(rows, "machine", low, high) | {"prmse": prmse(rows), "h1_h2": humans if humans["n"] else None}


def shewhart(rows):
    pairs = [row for row in rows if row["h1"] is not None and row["machine"] is not None]
    diffs = np.subtract(*candidate_means(pairs, "machine"))
    reach = 6 * sd(diffs) / math.sqrt(len(diffs)) if len(diffs) > 1 else None
    return {
        "point": diffs.mean() if pairs else None,
        "upper": reach,
        "lower": reach and -reach,
        "candidates": len(diffs),
    }


def rater_diffs(rows):
    """Each rater's (item, exact difference, time), in time order."""
    reads = [
        (
            read["time"],
            row["response"],
            row["item"],
            row["administration"],
            INDEPENDENT.index(read["role"]),
            read,
            row,
        )
        for row in rows
        if not row["seeded"] and row["machine"] is not None
        for read in row["reads"]
        if read["rater"] and "rescore" not in read
    ]
    series = defaultdict(list)
    for *_, read, row in sorted(reads, key=lambda entry: entry[:5]):
        series[read["rater"]].append(
            (row["item"], Fraction(str(read["score"])) - Fraction(str(row["machine"])), read["time"])
        )
    return series


def coreads(rows, rater):
    """Of two reads of a response by one rater, that in the lower seat counts."""
    gaps, pairs = [], []
    for row in rows:
        reads = sorted(
            (read for read in row["reads"] if "rescore" not in read), key=lambda read: INDEPENDENT.index(read["role"])
        )
        scores = {read["rater"] or read["role"]: read["score"] for read in reversed(reads)}
        if (own := scores.pop(rater, None)) is not None and scores:
            gaps.append(own - np.mean(list(scores.values())))
            pairs += [own - other for other in scores.values()]
    pairs = np.array(pairs)
    shares = {"gap": gaps, "exact": pairs == 0, "adjacent": abs(pairs) <= 1, "higher": pairs > 0, "lower": pairs < 0}
    return {"coreads": len(gaps)} | {f"coread_{name}": np.mean(each) if gaps else None for name, each in shares.items()}


def mean(diffs):
    return sum(diff[1] for diff in diffs) / len(diffs)


def report(events, low=1, high=4, window=100):
    """The parts of `--json` that are figures."""
    every = responses(events, low, high)
    rows = [row for row in every if not row["seeded"]]
    edge = max(map(when, standing(events) or events)) - timedelta(hours=24)

    def entry(own, chart=False):
        recent = [row for row in own if row["time"] and row["time"] > edge]
        shown = figures(own, low, high) | {"rolling": figures(recent, low, high)}
        return shown | ({"shewhart": shewhart(own)} if chart else {})

    members = [row | {"member": member} for row in rows for member in row["groups"].items()]
    series = rater_diffs(every)
    contents = {
        repr(
            sorted((k, v) for k, v in (event | {"groups": sorted(named_groups(event).items())}).items() if k != "time")
        )
        for event in events
    }
    return {
        "counts": {
            "events": len(events),
            "duplicates": len(events) - len(contents),
            "responses": len(rows),
            "paired": figures(rows, low, high)["n"],
        },
        "overall": entry(rows),
        "administrations": [
            {"administration": name} | entry(own, chart=True)
            for name, own in sorted(split(rows, lambda row: row["administration"]).items())
        ],
        "items": [
            {"administration": administration, "item": item} | entry(own)
            for (administration, item), own in sorted(
                split(rows, lambda row: (row["administration"], row["item"])).items()
            )
        ],
        "groups": [
            {"dimension": dimension, "group": group} | entry(own, chart=True)
            for (dimension, group), own in sorted(split(members, lambda row: row["member"]).items())
        ],
        "raters": [
            {"rater": rater, "n": len(diffs), "bias": float(mean(diffs))}
            | {"rolling_n": len(diffs[-window:]), "rolling_bias": float(mean(diffs[-window:]))}
            | coreads(rows, rater)
            for rater, diffs in sorted(series.items())
        ],
        "rater_items": [
            {"rater": rater, "item": item, "n": len(own), "bias": float(mean(own))}
            for rater, diffs in sorted(series.items())
            for item, own in sorted(split(diffs, lambda diff: diff[0]).items())
        ],
    }


def episodes(verdicts):
    """(direction, raised, cleared) of each run of like verdicts, from (moment, direction or None) in order."""
    runs = [(direction, next(run)[0]) for direction, run in groupby(verdicts, lambda verdict: verdict[1])]
    ends = [raised for _, raised in runs[1:]] + [None]
    return [(direction, raised, cleared) for (direction, raised), cleared in zip(runs, ends, strict=False) if direction]


def rater_history(events, low, high, window, reads):
    """(rule, rater, item, direction, raised, cleared) of each episode, judging afresh after every read."""

    def verdict(diffs):
        fires = len(diffs) > reads and abs(mean(diffs)) >= Fraction("0.3")
        return diffs[-1][2], fires and ("lenient" if mean(diffs) > 0 else "harsh")

    history = []
    for rater, diffs in rater_diffs(responses(events, low, high)).items():
        by_item = [("rater_item_bias", item, own, len(own)) for item, own in split(diffs, lambda diff: diff[0]).items()]
        for rule, item, own, size in ("rater_bias", None, diffs, window), *by_item:
            verdicts = [verdict(own[:count][-size:]) for count in range(1, len(own) + 1)]
            history += [(rule, rater, item, *episode) for episode in episodes(verdicts)]
    return history


def scope_history(events, low, high, responses_needed, candidates_needed, sigmas):
    """The same for `mean_diff` and `shewhart_group`, judging afresh at the end of every hour, and now.

    Each episode is (rule, administration, item, dimension, group, direction, raised, cleared).
    """
    times = [
        min(map(when, own))
        for (*_, role, _), own in split(standing(events), lambda e: (*place(e), e["role"], e.get("rater"))).items()
        if role in INDEPENDENT
    ]
    rows = [
        row for row in responses(events, low, high) if not row["seeded"] and None not in (row["h1"], row["machine"])
    ]
    hours = {row["time"] + timedelta(minutes=-row["time"].minute % 60) for row in rows}
    moments = [*sorted(hour for hour in hours if hour < max(times)), *sorted(times)[-1:]]

    def beyond(own):
        value = round(np.mean([row["h1"] - row["machine"] for row in own]), 9) if len(own) >= responses_needed else 0
        return abs(value) > 0.15 and ("lenient" if value > 0 else "harsh")

    def outside(own):
        chart = shewhart(own)
        far = chart["candidates"] > candidates_needed and abs(chart["point"]) > chart["upper"] * sigmas / 6 + 1e-9
        return far and ("lenient" if chart["point"] > 0 else "harsh")

    subjects = defaultdict(list)
    for row in rows:
        for item in None, row["item"]:
            subjects["mean_diff", row["administration"], item, None, None].append(row)
        for member in row["groups"].items():
            subjects["shewhart_group", None, None, *member].append(row)
    return [
        (*subject, *episode)
        for subject, own in subjects.items()
        for judge in [beyond if subject[0] == "mean_diff" else outside]
        for episode in episodes([(moment, judge([row for row in own if row["time"] <= moment])) for moment in moments])
    ]


def assert_matches(actual, expected, path="", tolerance=1e-6):
    """Everything in `expected` is in `actual`."""
    if isinstance(expected, dict):
        assert actual is not None, path
        for key, value in expected.items():
            assert_matches(actual[key], value, f"{path}.{key}", tolerance)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for i, (one, other) in enumerate(zip(actual, expected, strict=True)):
            assert_matches(one, other, f"{path}[{i}]", tolerance)
    elif isinstance(expected, float) and actual is not None:
        assert abs(actual - expected) <= tolerance, f"{path}: {actual} is not {expected}"
    else:
        assert actual == expected, f"{path}: {actual} is not {expected}"

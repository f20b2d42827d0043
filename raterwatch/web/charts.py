"""The charts that the report and the console share."""

from itertools import cycle

import polars as pl

from raterwatch.findings.analysis import Analysis
from raterwatch.web.page import BLUE, GREEN, GREY, ORANGE, RED, Html, Json, chart, chooser
from streams.figures.intervals import Z
from streams.runs import ends, running, starts

col = pl.col
MOST_POINTS = 60  # subjects on one chart
_GAP = "human minus engine, points"
_SCORERS = {"h1": ("H1", BLUE), "h2": ("H2", GREEN), "machine": ("Engine", ORANGE)}


def shewhart(title: str, rows: pl.DataFrame, name: str, results: Analysis) -> Html:
    rows = rows.drop_nulls("shewhart_point")
    if rows.is_empty():
        return Html("")
    least = results.config.thresholds.candidates
    note = "Each point is the mean of candidates' mean differences, and its limits narrow as its candidates grow."
    if rows.height > MOST_POINTS:
        note += f" These are the {MOST_POINTS} {'last' if name == 'administration' else 'largest'} of {rows.height:,}."
        rows = (
            rows.tail(MOST_POINTS) if name == "administration" else rows.top_k(MOST_POINTS, by="candidates").sort(name)
        )
    judged, point = col("candidates") > least, col("shewhart_point")
    outside = judged & ~point.is_between("shewhart_lower", "shewhart_upper").fill_null(True)
    band = pl.when(judged).then(col("shewhart_upper") - col("shewhart_lower"))
    traces: list[Json] = [
        {
            "type": "bar",
            "name": "Control limits",
            "x": rows[name],
            "base": rows["shewhart_lower"],
            "y": rows.select(band).to_series(),
            "marker": {"color": "#dbe5f1"},
            "hoverinfo": "skip",
        }
    ]
    for label, where, marker in (
        ("Inside", judged & ~outside, {"color": BLUE}),
        ("Outside", outside, {"color": RED, "symbol": "diamond"}),
        (f"Not judged: {least} candidates or fewer", ~judged, {"color": GREY, "symbol": "circle-open"}),
    ):
        own = rows.filter(where)
        traces.append(
            {
                "name": label,
                "x": own[name],
                "y": own["shewhart_point"],
                "mode": "markers",
                "marker": {"size": 10, **marker},
            }
        )
    layout = {
        "xaxis": {"type": "category"},
        "yaxis": {"title": {"text": _GAP}, "hoverformat": ".3f"},
        "bargap": 0.04 if rows.height > 3 else 0.7,
    }
    center = {
        "x": rows[name],
        "y": rows["shewhart_center"],
        "mode": "lines",
        "line": {"color": GREY, "width": 1, "shape": "hvh"},
    }
    traces.insert(1, {"name": "Centre", **center})
    return chart(title, traces, layout, note)


def boxes(results: Analysis) -> Html:
    last = results.administrations["administration"].tail(MOST_POINTS // 3)
    traces = []
    for scorer, (label, color) in _SCORERS.items():
        if (rows := results.boxes.filter(col("administration").is_in(last.implode()), scorer=scorer)).height:
            parts = {key: rows[key] for key in ("q1", "median", "q3", "mean")} | {
                "lowerfence": rows["low"],
                "upperfence": rows["high"],
            }
            traces.append(
                {
                    "type": "box",
                    "name": label,
                    "x": rows["administration"],
                    "marker": {"color": color},
                    "line": {"width": 1.2},
                    **parts,
                }
            )
    layout = {"boxmode": "group", "xaxis": {"type": "category"}, "yaxis": {"title": {"text": "candidate's mean score"}}}
    note = "Boxes hold the middle half of the candidates. The solid line is the median, and the dashed one the mean."
    note += f" These are the last {len(last)} administrations." * (len(last) < results.administrations.height)
    return chart("Mean scores of H1, H2 and the engine", traces, layout, note) if traces else Html("")


def gaps(title: str, groups: pl.DataFrame, weight: float) -> Html:
    rows = groups.filter(col("n") > 0).top_k(MOST_POINTS, by="n").sort("group")
    margin = {"array": rows["mean_diff_high"] - rows["mean_diff"], "thickness": 1, "width": 2, "color": GREY}
    series: tuple[tuple[str, str, str, Json], ...] = (
        ("Raw gap, points", "mean_diff", BLUE, {"error_y": margin}),
        ("With a contributory score, points", "contributory_gap", GREEN, {}),
        ("Standardized gap, SDs", "standardized_gap", ORANGE, {}),
    )
    traces = [
        {"type": "bar", "name": label, "x": rows["group"], "y": rows[name], "marker": {"color": color}, **more}
        for label, name, color, more in series
    ]
    note = (
        "The raw gap is human minus engine, with its 95% interval. The standardized gap first puts both on one"
        " spread, so"
        f" it is the one that speaks of bias. A contributory score is {weight:.0%} H1 and {1 - weight:.0%} engine."
    )
    layout = {"xaxis": {"type": "category"}, "yaxis": {"hoverformat": ".3f"}, "shapes": [_rule(0)]}
    return chart(title, traces, layout, note) if rows.height else Html("")


def funnel(results: Analysis) -> Html:
    rows = results.snapshot.raters.filter(col("n") > 0)
    flagged = col("rater").is_in(results.firing.filter(cause="rater")["rater"].drop_nulls().implode())
    traces = [
        {
            "name": label,
            "x": own["n"],
            "y": own["bias"],
            "text": own["rater"],
            "mode": "markers",
            "marker": {"color": color, "opacity": 0.7, "size": 8},
        }
        | {"hovertemplate": "%{text}: %{y:.2f} on %{x} reads<extra></extra>"}
        for label, own, color in (
            ("Not blamed", rows.filter(~flagged), BLUE),
            ("The likely cause of an alert", rows.filter(flagged), RED),
        )
    ]
    layout = {"xaxis": {"title": {"text": "paired reads"}, "rangemode": "tozero"}, **_bias_axis(results)}
    note = "Each point is a rater, over all their reads. Few reads scatter widely by chance."
    return chart("Every rater's bias", traces, layout, note) if rows.height else Html("")


def severities(raters: pl.DataFrame) -> Html:
    rows = raters.drop_nulls("severity")
    note = "Each rater's Rasch severity, with its 95% interval. Above zero is harsh."
    if rows.height > MOST_POINTS:
        note += f" These are the {MOST_POINTS} furthest from zero, of {rows.height:,}."
    if rows["subset"].n_unique() > 1:
        note += " No candidate and item link one subset to another, so severities compare only within one."
    rows = rows.top_k(MOST_POINTS, by=col("severity").abs()).sort("subset", "severity")
    traces = [
        {
            "name": f"Subset {subset}",
            "x": own["rater"],
            "y": own["severity"],
            "mode": "markers",
            "marker": {"size": 8, "color": color},
        }
        | {"error_y": {"array": own["severity_se"] * Z, "thickness": 1.2, "width": 2}}
        for ((subset,), own), color in zip(
            rows.group_by("subset", maintain_order=True), cycle((BLUE, ORANGE, GREEN, GREY))
        )
    ]
    axis = {"title": {"text": "severity, logits"}, "hoverformat": ".2f"}
    layout = {
        "xaxis": {"type": "category", "title": {"text": "rater"}},
        "yaxis": axis,
        "shapes": [_rule(0)],
        "showlegend": len(traces) > 1,
    }
    return chart("Severity", traces, layout, note) if traces else Html("")


def raters_over_time(results: Analysis, order: list[str]) -> Html:
    lines = _rolling(results.review.reads, "diff", results, most=max(20, min(300, 30_000 // max(len(order), 1))))
    choices = {rater: [lines[rater]] for rater in order if rater in lines}
    return chooser("Each rater over time", "Rater", choices, [_line("Against the engine", BLUE)], *_timeline(results))


def rater_over_time(results: Analysis, reads: pl.DataFrame, onset: object) -> Html:
    """`reads` is one rater's `Analysis.reads`, and `onset` the milliseconds at which a drift began."""
    reads = reads.with_columns(col("time").dt.epoch("us"), diff=col("score") - col("machine"))
    traces = [
        _line(label, color) | points
        for label, name, color in (("Against the engine", "diff", BLUE), ("Against peers", "residual", ORANGE))
        for points in _rolling(reads.drop_nulls(name), name, results, most=400).values()
    ]
    layout, note = _timeline(results)
    layout["yaxis"]["title"]["text"] = "gap, points"
    if onset is not None:
        upright = {"type": "line", "yref": "paper", "x0": onset, "x1": onset, "y0": 0, "y1": 1}
        layout["shapes"].append(upright | {"line": {"color": RED, "width": 1.5}})
        note += " The red line is where the drift seems to have begun."
    return chart("Over time", traces, layout, note) if traces else Html("")


def _rolling(reads: pl.DataFrame, name: str, results: Analysis, most: int) -> dict[str, Json]:
    """At most so many points of each rater's rolling mean, the last among them. Reads are in time order."""
    size, count, total = results.config.rolling_reads, col("count"), col("total")
    rows = reads.with_columns(count=pl.lit(1), total=col(name).cast(pl.Float64), start=starts("rater"))
    rows = running(rows, "count", "total").with_columns(last=pl.when(ends("rater")).then(count).backward_fill())
    mean = (total - pl.when(count > size).then(total.shift(size)).otherwise(0)) / count.clip(upper_bound=size)
    rows = rows.with_columns(y=mean.round(3), x=col("time") // 1000 if results.timed else col("time"))
    rows = rows.filter(count > results.config.thresholds.reads, (col("last") - count) % (col("last") // most + 1) == 0)
    return {rater: {"x": x, "y": y} for rater, x, y in rows.group_by("rater").agg("x", "y").iter_rows()}


def _line(label: str, color: str) -> Json:
    return {"name": label, "mode": "lines+markers", "line": {"color": color}, "marker": {"size": 3}}


def _timeline(results: Analysis) -> tuple[Json, str]:
    layout = {"xaxis": {"type": "date"} if results.timed else {"title": {"text": "row"}}, **_bias_axis(results)}
    return (
        layout,
        f"The mean over the rater's last {results.config.rolling_reads} reads. The dashed lines are the threshold.",
    )


def confusion(results: Analysis) -> Html:
    def cells(rows: pl.DataFrame) -> list[Json]:
        rows = rows.group_by("h1", "other").agg(col("n").sum()).sort("h1", "other")
        return [{"x": rows["other"], "y": rows["h1"], "z": rows["n"]}]

    choices = {}
    for against, label in ("engine", "the engine"), ("h2", "H2"):
        if (rows := results.confusion.filter(against=against)).height:
            choices[f"{label}, all items"] = cells(rows)
            if 1 < rows["item"].n_unique() <= MOST_POINTS and rows.height < 20_000:
                choices |= {
                    f"{label}, item {item}": cells(own)
                    for (item,), own in rows.partition_by("item", as_dict=True).items()
                }
    few = results.confusion["h1"].n_unique() <= 12
    trace = {
        "type": "heatmap",
        "colorscale": [[0, "#f2f6fb"], [1, BLUE]],
        "zmin": 0,
        "showscale": not few,
        "xgap": int(few),
        "ygap": int(few),
    }
    trace |= {
        "texttemplate": "%{z:,}" * few,
        "hovertemplate": "H1 %{y}, other %{x}: %{z:,}<extra></extra>",
        "hoverongaps": False,
    }
    ticks = {"showgrid": False} | ({"tickvals": results.confusion["h1"].unique()} if few else {})
    layout = {
        "xaxis": {"title": {"text": "the other score, at its nearest scale point"}, **ticks},
        "yaxis": {"title": {"text": "H1"}, **ticks},
    }
    return chooser("Confusion table", "H1 against", choices, [trace], layout)


def differences(title: str, rows: pl.DataFrame, name: str, results: Analysis) -> Html:
    """Mean differences with their intervals, against the threshold."""
    rows = rows.filter(col("n") > 0).top_k(MOST_POINTS, by=col("mean_diff").abs()).sort(name)
    margin = {"array": rows["mean_diff_high"] - rows["mean_diff"], "thickness": 1.2, "width": 3}
    trace = {
        "x": rows[name],
        "y": rows["mean_diff"],
        "mode": "markers",
        "marker": {"size": 9, "color": BLUE},
        "error_y": margin,
    }
    limit = results.config.points_of("mean_diff")
    layout = {
        "xaxis": {"type": "category"},
        "yaxis": {"title": {"text": _GAP}, "hoverformat": ".3f"},
        "shapes": _band(limit),
    }
    note = "Each mean difference has its 95% interval. The dashed lines are the threshold."
    note += f" These are the {MOST_POINTS} widest." * (rows.height == MOST_POINTS)
    return chart(title, [trace], layout, note) if rows.height else Html("")


def _bias_axis(results: Analysis) -> Json:
    axis = {"title": {"text": "rater minus engine, points"}, "hoverformat": ".2f"}
    return {"yaxis": axis, "shapes": _band(results.config.points_of("bias"))}


def _band(limit: float) -> list[Json]:
    return [_rule(0), _rule(limit, "dash"), _rule(-limit, "dash")]


def _rule(y: float, dash: str = "solid") -> Json:
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": y,
        "y1": y,
        "line": {"color": GREY, "width": 1, "dash": dash},
    }

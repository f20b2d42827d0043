"""Write the dashboards: python -m deploy.grafana.generate. A test fails while the files differ from this."""

from pathlib import Path

from grafana_foundation_sdk.builders import barchart, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardLinkType,
    DataSourceRef,
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    VariableRefresh,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).parent / "dashboards"
SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")


def of(metric, *matchers):
    labels = ", ".join(['programme="$programme"', *matchers])
    return f"{metric}{{{labels}}}"


def figure(name, by, *matchers):
    """Every monitor worker exports the same figures, so any one's will do."""
    return f"max by ({by}) ({of(f'raterwatch_{name}', *matchers)})"


def panel(kind, title, queries, span, height=8, as_table=False):
    made = kind.Panel().title(title).datasource(SOURCE).span(span).height(height)
    for letter, (legend, expr) in zip("ABCDEFGH", queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expr).legend_format(legend).ref_id(letter)
        made.with_target(query.instant().format(PromQueryFormat.TABLE) if as_table else query.range())
    return made


def lines(title, queries, span=12, unit="none"):
    return panel(timeseries, title, queries, span).unit(unit)


def number(title, expr, unit="none"):
    plain = dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("text")
    return panel(stat, title, {title: expr}, 6, 4).unit(unit).color_scheme(plain)


def merged(made, queries):
    """One row for each subject, with a named column for each query."""
    names = {f"Value #{letter}": name for letter, name in zip("ABCDEFGH", queries, strict=False)} | {
        "Value": next(iter(queries))
    }
    made.with_transformation(DataTransformerConfig(id_val="merge", options={}))
    options = {"excludeByName": {"Time": True}, "renameByName": names}
    return made.with_transformation(DataTransformerConfig(id_val="organize", options=options))


def rows(title, queries, span=24):
    return merged(panel(table, title, queries, span, as_table=True), queries).decimals(2).no_value("-")


def shewhart(title, kind, by, *matchers):
    queries = {part: figure(f"{kind}_shewhart_{part}", by, *matchers) for part in ("lower", "point", "upper")}
    chart = merged(panel(barchart, title, queries, 24, as_table=True), queries).x_field(by).decimals(3)
    for limit in "lower", "upper":
        chart.override_by_name(
            limit, [DynamicConfigValue(id_val="color", value={"mode": "fixed", "fixedColor": "gray"})]
        )
    return chart


def alerts(title, severity):
    firing = of("ALERTS", 'alertstate="firing"', f'severity="{severity}"')
    subject = "alertname, rater, administration, item, dimension, group, direction"
    return rows(title, {"firing": f"max by ({subject}) ({firing})"}).decimals(0)


def variable(name, query):
    return dashboard.QueryVariable(name).datasource(SOURCE).query(query).refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def board(uid, title, panels, variables=()):
    made = (
        dashboard.Dashboard(f"Raterwatch: {title}")
        .uid(f"raterwatch-{uid}")
        .tags(["raterwatch"])
        .refresh("30s")
        .time("now-6h", "now")
    )
    made.link(
        dashboard.DashboardLink("Raterwatch").type(DashboardLinkType.DASHBOARDS).tags(["raterwatch"]).include_vars(True)
    )
    for each in variable("programme", "label_values(raterwatch_events_total, programme)"), *variables:
        made.with_variable(each)
    for each in panels:
        made.with_panel(each)
    return JSONEncoder(sort_keys=True, indent=1).encode(made.build()) + "\n"


def rate(name):
    return f"rate({of(f'raterwatch_{name}_total')}[5m])"


def dashboards():
    total, rolling, dimension = 'window="total"', 'window="rolling"', 'dimension="$dimension"'
    widest = f"topk(10, abs({figure('rater_rolling_bias', 'rater')}))"
    boards = {
        "on-call": (
            "on call",
            [
                alerts("Pages", "page"),
                alerts("Warnings", "warning"),
                number("Waiting in Kafka", figure("consumer_lag_records", "programme")),
                number("Age of the figures", figure("figures_age_seconds", "programme"), "s"),
                number("Age of the newest event", figure("newest_event_age_seconds", "programme"), "s"),
                number("Paired responses", figure("paired_responses", "programme")),
                lines("Human minus engine", {"{{window}}": figure("overall_mean_diff", "window")}),
                lines("Quadratic weighted kappa", {"{{window}}": figure("overall_qwk", "window")}),
            ],
        ),
        "raters": (
            "raters",
            [
                lines(
                    "The ten widest rolling biases",
                    {"{{rater}}": f"{figure('rater_rolling_bias', 'rater')} and {widest}"},
                    24,
                ),
                rows(
                    "Raters",
                    {name: figure(f"rater_{name}", "rater") for name in ("rolling_bias", "bias", "peer_gap", "n")},
                ).height(16),
            ],
        ),
        "groups": (
            "groups and Shewhart charts",
            [
                shewhart("Administrations: each point between its limits", "administration", "administration"),
                shewhart("Groups: each point between its limits", "group", "group", dimension),
                lines("Rolling mean difference", {"{{group}}": figure("group_mean_diff", "group", dimension, rolling)}),
                rows(
                    "Groups",
                    {
                        name: figure(f"group_{name}", "group", dimension, total)
                        for name in ("mean_diff", "standardized_gap", "qwk", "n")
                    },
                    12,
                ),
                rows(
                    "Items",
                    {name: figure(f"item_{name}", "administration, item", total) for name in ("smd", "qwk", "r", "n")},
                ),
            ],
            [variable("dimension", f"label_values({of('raterwatch_group_n')}, dimension)")],
        ),
        "pipeline": (
            "scorer and pipeline",
            [
                lines(
                    "Score events a second",
                    {name: f"max({rate(name)})" for name in ("events", "duplicates", "rejected")},
                ),
                lines(
                    "Waiting in Kafka",
                    {
                        "monitor": figure("consumer_lag_records", "programme"),
                        "scorer": figure("scorer_consumer_lag_records", "programme"),
                    },
                ),
                lines("Unpaired responses", {"no {{missing}} score": figure("unpaired_responses", "missing")}),
                lines(
                    "Case records a second",
                    {name: f"sum({rate(f'scorer_{name}')})" for name in ("records", "needs_review", "rejected")},
                ),
                rows(
                    "Models in force", {"in force": figure("scorer_model_info", "case, strategy, version")}, 12
                ).decimals(0),
                lines("Models and rubrics refused", {"faults": figure("scorer_model_faults", "programme")}),
            ],
        ),
    }
    return {f"{uid}.json": board(uid, *parts) for uid, parts in boards.items()}


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text)

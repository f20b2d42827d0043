"""The read-only console: what is firing, a page for each subject, and the health of the feed."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from io import BytesIO
from typing import Any
from urllib.parse import urlencode

import polars as pl
from aiohttp import web

from raterwatch.figures import widest
from raterwatch.findings import wording
from raterwatch.findings.analysis import Analysis
from raterwatch.findings.wording import Finding
from raterwatch.web import charts, page
from raterwatch.web.cache import SnapshotCache
from raterwatch.web.page import Html, section
from raterwatch.web.views import AGREEMENT, GAP, MEANS, Views
from streams.errors import UnavailableError
from streams.files import export
from streams.rules.catalogue import PAGING
from streams.rules.episodes import FIRING

col = pl.col
Query = Mapping[str, str]
Page = tuple[str, list[Html]]

MENU = {
    "Firing": "./",
    "Raters": "raters",
    "Items": "items",
    "Groups": "groups",
    "Administrations": "administrations",
    "Feed": "feed",
}
_RESCORE = {"response": "Response", "item": "Item", "administration": "Administration", "time": "Read at"}
_RESCORE |= {
    "score": "Score",
    "machine": "Engine",
    "coread": "Co-readers",
    "status": "Status",
    "residual": "Gap from peers",
}


class Console:
    def __init__(self, cache: SnapshotCache) -> None:
        self._cache = cache

    def routes(self) -> list[web.RouteDef]:
        pages = self._raters, self._items, self._groups, self._administrations, self._feed
        subjects = self._rater, self._item, self._group, self._administration
        return [
            self._page("/", self._firing),
            *(self._page(build.__name__.replace("_", "/"), build) for build in (*pages, *subjects)),
            web.get("/rescore.csv", self._rescore),
            web.get("/static/{name}", _static),
        ]

    def _page(self, path: str, build: Callable[[Views, Query], Page]) -> web.RouteDef:
        def render(query: Query) -> str:
            title, blocks = build(Views(self._cache.whole(), linked=True), query)
            return page.served(title, [self._trouble(), *blocks], MENU)

        async def serve(request: web.Request) -> web.Response:
            return web.Response(text=await _aside(render, request.query), content_type="text/html")

        return web.get(path, serve)

    def _trouble(self) -> Html:
        """Heads every page, so that old figures never pass for fresh ones."""
        cause = self._cache.trouble()
        return page.findings(
            [Finding("act", cause, "These figures may be old, and new scores unwatched.")] if cause else []
        )

    def _firing(self, views: Views, query: Query) -> Page:
        return "Firing now", [
            views.headline(),
            views.findings(),
            views.alerts("Every firing alert", views.results.alerts.filter(FIRING)),
            views.withdrawn(),
            views.judged(),
        ]

    def _raters(self, views: Views, query: Query) -> Page:
        results = views.results
        return "Raters", [
            charts.funnel(results),
            views.raters(results.snapshot.raters, {}),
            *views.coreaders(),
            views.flagged_raters(),
        ]

    def _items(self, views: Views, query: Query) -> Page:
        return "Items", views.all_items()

    def _groups(self, views: Views, query: Query) -> Page:
        return "Groups", views.groups() if views.results.groups.height else [page.text("No event has named a group.")]

    def _administrations(self, views: Views, query: Query) -> Page:
        return "Administrations", views.administrations()

    def _feed(self, views: Views, query: Query) -> Page:
        counts, newest, lag = views.results.counts, views.results.snapshot.head.newest, self._cache.lag()
        age = "no event yet" if newest is None else wording.moment(datetime.fromtimestamp(newest / 1e6, UTC))
        flow = {"Waiting in Kafka": "unknown" if lag is None else f"{lag:,}", "Newest event": age}
        return "Feed", [
            page.facts(flow | {"Paired responses": f"{counts['paired']:,}"}),
            views.counts(),
            page.text("Each unusable event is in the rejected topic, with its origin and the reason."),
            views.coverage(),
        ]

    def _rater(self, views: Views, query: Query) -> Page:
        results, rater = views.results, query.get("rater", "")
        row = _one(results.snapshot.raters, rater=rater)
        figures = {
            "Bias": "bias",
            "Rolling bias": "rolling_bias",
            "Gap from peers": "peer_gap",
            "Gap from co-readers": "coread_gap",
            "Seeded exact": "seeded_exact",
        }
        series, doubted = results.reads(rater), results.rescore(rater)
        onset = results.firing.filter(rater=rater, rule="rater_drift")["onset"].dt.epoch("ms").first()
        download = page.link(
            f"Download all {doubted.height:,} as CSV", f"rescore.csv?{urlencode({'rater': rater})}", button=True
        )
        by_item = widest(results.rater_items.filter(rater=rater), "bias")
        return f"Rater {rater}", [
            page.facts({"Paired reads": f"{row['n'].item():,}"} | _shown(row, figures)),
            _told(results, rater=rater),
            charts.rater_over_time(results, series, onset),
            section("Rescore list", download, page.table("The widest gaps", doubted.head(200), _RESCORE))
            if doubted.height
            else Html(""),
            views.seeded_misses(series.filter(col("score") != col("expert"))),
            views.table("On each item", by_item, {"item": "Item", "n": "Reads", "bias": "Bias"}, about="item"),
            self._history(rater=rater),
        ]

    def _item(self, views: Views, query: Query) -> Page:
        results, item = views.results, query.get("item", "")
        sittings = results.items.filter(item=item)
        raters = widest(results.rater_items.filter(item=item), "bias")
        return f"Item {item}", [
            _scope(_one(results.pooled_items, item=item)),
            _told(results, item=item, rater=None),
            charts.differences("Humans against the engine, by administration", sittings, "administration", results),
            views.items(sittings, first="administration"),
            views.table("Raters on this item", raters, {"rater": "Rater", "n": "Reads", "bias": "Bias"}),
            self._history(item=item),
        ]

    def _group(self, views: Views, query: Query) -> Page:
        results, about = views.results, {key: query.get(key, "") for key in ("dimension", "group")}
        items = results.group_items.filter(**about)
        return f"{about['dimension']} {about['group']}", [
            _scope(_one(results.groups, **about), {"Standardized gap": "standardized_gap"}),
            _told(results, **about),
            charts.shewhart(
                "Beside the other groups", results.groups.filter(dimension=about["dimension"]), "group", results
            ),
            views.table(
                "On each item",
                items,
                {"item": "Item"} | MEANS | {"mean_diff": GAP["mean_diff"]} | AGREEMENT,
                about="item",
            ),
            self._history(**about),
        ]

    def _administration(self, views: Views, query: Query) -> Page:
        results, name = views.results, query.get("administration", "")
        items = results.items.filter(administration=name)
        return f"Administration {name}", [
            _scope(_one(results.administrations, administration=name)),
            _told(results, administration=name, item=None),
            charts.differences("Humans against the engine, by item", items, "item", results),
            views.items(items),
            charts.shewhart("Beside the other administrations", results.administrations, "administration", results),
            self._history(administration=name),
        ]

    def _history(self, **about: str) -> Html:
        results = self._cache.whole()
        return Views(results, linked=True).alerts("Alert history", results.alerts.filter(**about))

    async def _rescore(self, request: web.Request) -> web.Response:
        def write(query: Query) -> bytes:
            results, file = self._cache.whole(), BytesIO()
            export.write_csv(
                file, results.rescore(_one(results.snapshot.raters, rater=query.get("rater", ""))["rater"].item())
            )
            return file.getvalue()

        headers = {"Content-Disposition": 'attachment; filename="rescore.csv"'}
        return web.Response(
            body=await _aside(write, request.query), content_type="text/csv", charset="utf-8", headers=headers
        )


async def _aside(build: Callable[[Query], Any], query: Query) -> Any:
    try:
        return await asyncio.to_thread(build, query)
    except UnavailableError as error:
        raise web.HTTPServiceUnavailable(text=f"{error}\n") from None


async def _static(request: web.Request) -> web.FileResponse:
    if (path := page.assets().get(request.match_info["name"])) is None:
        raise web.HTTPNotFound
    return web.FileResponse(path)


def _one(rows: pl.DataFrame, **about: str) -> pl.DataFrame:
    if (found := rows.filter(**about)).is_empty():
        raise web.HTTPNotFound(text=f"No event has named this {list(about)[-1]}.\n")
    return found


def _told(results: Analysis, **about: str | None) -> Html:
    """The gravest alert of each rule that is firing for a subject."""
    firing = results.firing.filter(col(key).eq_missing(value) for key, value in about.items())
    muted = firing["muted"].sum()
    firing = wording.gravest_first(firing.filter(~col("muted"))).unique("rule", keep="first", maintain_order=True)
    found = [
        Finding(
            "act" if alert["rule"] in PAGING else "look",
            f"{alert['rule']}: {alert['subject']}",
            wording.explained(alert),
            alert["step"],
        )
        for alert in firing.with_columns(subject=wording.subject(), step=wording.next_step()).iter_rows(named=True)
    ]
    if muted:
        found.append(Finding("look", f"An alert on the engine mutes {wording.count(int(muted), 'warning')} here"))
    return page.findings(found or [Finding("fine", "Nothing is firing")])


def _scope(row: pl.DataFrame, more: Mapping[str, str] = {}) -> Html:
    figures = {
        "Mean difference": "mean_diff",
        "Rolling": "rolling_mean_diff",
        "SMD": "smd",
        "Correlation": "r",
        "QWK": "qwk",
        **more,
    }
    return page.facts({"Paired responses": f"{row['n'].item():,}"} | _shown(row, figures))


def _shown(row: pl.DataFrame, figures: Mapping[str, str]) -> dict[str, str]:
    return {label: wording.figure(value) for label, name in figures.items() if (value := row[name].item()) is not None}

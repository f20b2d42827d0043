"""The findings and tables that the report and the console share."""

from dataclasses import dataclass, replace

import polars as pl

from raterwatch import verdict, wording
from raterwatch.figures import widest
from raterwatch.results import Results
from raterwatch.web import charts, page
from raterwatch.web.page import Html
from streams.monitor.state import SUBJECT

col = pl.col

MEANS = {
    "n": "n",
    "human_mean": "H1 mean",
    "human_sd": "H1 SD",
    "machine_mean": "Engine mean",
    "machine_sd": "Engine SD",
}
GAP = {"mean_diff": "Difference", "mean_diff_low": "95% from", "mean_diff_high": "to"}
AGREEMENT = {"smd": "SMD", "r": "r", "qwk": "QWK", "exact": "Exact", "adjacent": "Adjacent"}
RATER = {"rater": "Rater", "n": "Paired reads", "bias": "Bias", "rolling_bias": "Rolling bias"}


@dataclass(frozen=True)
class Views:
    results: Results
    linked: bool = False  # whether each subject has a page of its own

    def findings(self) -> Html:
        found = verdict.findings(self.results)
        return page.findings(found if self.linked else (replace(finding, link="") for finding in found))

    def headline(self) -> Html:
        counts, overall = self.results.counts, self.results.overall
        figures = {"Mean difference": overall.mean_diff, "Correlation": overall.r, "QWK": overall.qwk}
        figures |= {"QWK of two humans": overall.h1_h2.qwk if overall.h1_h2 else None, "PRMSE": overall.prmse}
        return page.facts(
            {"Paired responses": f"{counts['paired']:,}", "Raters": f"{self.results.raters.height:,}"}
            | {name: wording.figure(value) for name, value in figures.items() if value is not None}
        )

    def alerts(self, title: str, episodes: pl.DataFrame) -> Html:
        """One line for each subject and rule, however often it has crossed the threshold."""
        lines = episodes.group_by(SUBJECT, maintain_order=True).agg(pl.all().last(), episodes=pl.len())
        lines = lines.with_columns(subject=wording.subject(), firing=col("cleared").is_null())
        lines = wording.gravest_first(lines).sort("firing", descending=True, maintain_order=True)
        columns = {
            "subject": "Subject",
            "rule": "Rule",
            "firing": "Firing",
            "direction": "Direction",
            "value": "Value",
            "n": "n",
        }
        columns |= {"cause": "Likely cause", "raised": "Raised", "cleared": "Cleared", "episodes": "Episodes"}
        moments = "Times are UTC." if self.results.timed else "Moments are row numbers, since the events have no times."
        return self.table(title, lines, columns, f"Each line shows its latest episode. {moments}")

    def raters(self, rows: pl.DataFrame, more: dict[str, str]) -> Html:
        columns = (
            {"rater": "", "n": "", "bias": ""}
            | more
            | RATER
            | {
                "peer_gap": "Gap from peers",
                "noise_ratio": "Scatter, to peers'",
                "spread_ratio": "Spread, to peers'",
                "seconds": "Seconds",
                "coded": "Codes",
                "seeded_n": "Seeded reads",
                "seeded_exact": "Seeded exact",
            }
        )
        used = {
            name: heading for name, heading in columns.items() if name in RATER or rows[name].fill_null(0).abs().sum()
        }
        return self.table("Raters", widest(rows, "rolling_bias"), used, "Above zero is lenient, and below is harsh.")

    def items(self, rows: pl.DataFrame, first: str = "item") -> Html:
        names = {"item": "Item", "administration": "Administration"}
        columns = {first: names[first]} | names | {"n": "n", "human_mean": "H1 mean", "h1_h2_machine_mean": "H2 mean"}
        columns |= {"machine_mean": "Engine mean", "mean_diff": "Difference"} | AGREEMENT | {"h1_h2_smd": "H1-H2 SMD"}
        note = "Each item of each administration, widest standardized mean difference first."
        return self.table("Items by administration", widest(rows, "smd"), columns, note, first)

    def flagged_raters(self) -> Html:
        columns = {"item": "Item", "raters": "Raters with enough reads", "harsh": "Harsh", "lenient": "Lenient"}
        return self.table("Harsh and lenient raters on each item", self.results.flagged_raters, columns)

    def all_items(self) -> list[Html]:
        results = self.results
        columns = {"item": "Item"} | MEANS | GAP | AGREEMENT | {"qwk_drop": "Drop in QWK", "prmse": "PRMSE"}
        return [
            charts.differences("Humans against the engine, by item", results.pooled_items, "item", results),
            self.table("Items over all administrations", results.pooled_items, columns),
            self.items(results.items),
        ]

    def counts(self) -> Html:
        names = {"events": "Events", "duplicates": "Duplicates", "rejected": "Unusable", "responses": "Responses"}
        names |= {"human_only": "Without an engine score", "machine_only": "Without an H1"}
        return page.facts({label: f"{self.results.counts[name]:,}" for name, label in names.items()})

    def coverage(self) -> Html:
        shares = self.results.pooled_items.with_columns(col("^.*_rate$") * 100)
        columns = {"item": "Item", "responses": "Responses", "unpaired_rate": "Unpaired, %"}
        columns |= {"coded_rate": "Coded by H1, %", "engine_coded_rate": "Coded by the engine, %"}
        return self.table("Unpaired scores and condition codes", shares, columns)

    def groups(self) -> list[Html]:
        blocks, results = [], self.results
        for (dimension,), rows in results.groups.partition_by("dimension", as_dict=True).items():
            blocks += [
                charts.shewhart(f"Shewhart chart by {dimension}", rows, "group", results),
                charts.gaps(f"Raw and standardized gaps by {dimension}", rows, results.programme.human_weight),
            ]
        columns = {"group": "Group", "dimension": "Dimension", "candidates": "Candidates", "n": "n"} | GAP
        columns |= {"standardized_gap": "Standardized gap", "contributory_gap": "Contributory gap", "qwk": "QWK"}
        columns |= {"mean_administration_qwk": "Mean QWK of administrations"}
        return [*blocks, self.table("Groups", widest(results.groups, "mean_diff"), columns)]

    def administrations(self) -> list[Html]:
        rows, name = self.results.administrations, {"administration": "Administration"}
        means = MEANS | {"h1_h2_machine_mean": "H2 mean", "h1_h2_machine_sd": "H2 SD"} | GAP | {"sd_ratio": "SD ratio"}
        means |= {"h1_h2_mean_diff": "H1-H2 difference", "h1_h2_sd_ratio": "H1-H2 SD ratio"}
        agreement = {"candidate_r": "Candidate r", "candidate_r_low": "95% from", "candidate_r_high": "to"}
        agreement |= {"h1_h2_candidate_r": "H1-H2 candidate r", "mean_item_qwk": "Mean item QWK", "qwk": "QWK"}
        agreement |= {"h1_h2_qwk": "H1-H2 QWK", "qwk_drop": "Drop in QWK", "r_drop": "Drop in r", "prmse": "PRMSE"}
        return [
            charts.shewhart("Shewhart chart by administration", rows, "administration", self.results),
            self.table("Means and spreads", rows, name | means, "H2's figures are over the double-scored responses."),
            self.table(
                "Agreement",
                rows,
                name | agreement,
                "A drop is the figure between two humans, less the figure with the engine.",
            ),
        ]

    def table(self, title: str, rows: pl.DataFrame, columns: dict[str, str], note: str = "", about: str = "") -> Html:
        """Each row links to the page of its subject, or of its column `about`."""
        keys = [key for key in SUBJECT[1:] if key in rows.columns and about in ("", key)]
        links = (
            [wording.url(row) for row in rows.head(page.MOST_ROWS).select(keys).iter_rows(named=True)]
            if self.linked
            else None
        )
        return page.table(title, rows, columns, note, pl.lit(pl.Series(links)) if links else None)

"""The findings and tables that the report and the console share."""

from dataclasses import dataclass

import polars as pl

from raterwatch.figures import ENGINES, widest
from raterwatch.findings import verdict, wording
from raterwatch.findings.analysis import Analysis
from raterwatch.web import charts, page
from raterwatch.web.page import Html
from streams.figures.catalogue import OF_RASCH, labels, names
from streams.rules.episodes import SUBJECT

col = pl.col

MEANS = {"n": "n"} | labels("human_mean", "human_sd", "machine_mean", "machine_sd")
GAP = labels("mean_diff", "mean_diff_low", "mean_diff_high")
AGREEMENT = labels("smd", "r", "qwk", "exact", "adjacent")
RATER = {"rater": "Rater"} | labels("n", "bias", "rolling_bias")


@dataclass(frozen=True)
class Views:
    results: Analysis
    linked: bool = False  # whether each subject has a page of its own

    def findings(self) -> Html:
        return page.findings(verdict.findings(self.results), self.linked)

    def headline(self) -> Html:
        counts, overall = self.results.counts, self.results.overall
        figures = {"Mean difference": overall.mean_diff, "Correlation": overall.r, "QWK": overall.qwk}
        figures |= {"QWK of two humans": overall.h1_h2.qwk if overall.h1_h2 else None, "PRMSE": overall.prmse}
        facts = page.facts(
            {"Paired responses": f"{counts['paired']:,}", "Raters": f"{self.results.snapshot.raters.height:,}"}
            | {name: wording.figure(value) for name, value in figures.items() if value is not None}
        )
        engines = wording.engines(self.results.engine, self.results.other_engines)
        return Html(facts + page.text(f"{engines} {wording.drift_tested(self.results.coverage)}"))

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
        columns |= {
            "cause": "Likely cause",
            "muted": "Muted",
            "raised": "Raised",
            "cleared": "Cleared",
            "episodes": "Episodes",
        }
        moments = "Times are UTC." if self.results.timed else "Moments are row numbers, since the events have no times."
        return self.table(title, lines, columns, f"Each line shows its latest episode. {moments}")

    def withdrawn(self) -> Html:
        rows = self.results.withdrawn.with_columns(subject=wording.subject()).reverse()
        columns = {"subject": "Subject", "rule": "Rule", "direction": "Direction", "value": "Value"}
        columns |= {"raised": "Raised", "withdrawn": "Withdrawn"}
        return self.table(
            "Withdrawn alerts", rows, columns, "They were exported, and later events took their ground away."
        )

    def raters(self, rows: pl.DataFrame, more: dict[str, str]) -> Html:
        habits = labels(
            "peer_gap", "noise_ratio", "spread_ratio", "seconds", "halo", "coded", "seeded_n", "seeded_exact"
        )
        columns = {"rater": "", "n": "", "bias": ""} | more | RATER | habits
        used = {
            name: heading for name, heading in columns.items() if name in RATER or rows[name].fill_null(0).abs().sum()
        }
        if not rows["n"].sum():
            used = {name: heading for name, heading in used.items() if name == "rater" or name not in RATER}
        return self.table("Raters", widest(rows, "rolling_bias"), used, "Above zero is lenient, and below is harsh.")

    def coreaders(self) -> list[Html]:
        rows = self.results.raters.filter((col("coreads") > 0) | col("severity").is_not_null())
        shares = labels("coreads", "coread_gap", "coread_exact", "coread_adjacent", "coread_higher", "coread_lower")
        note = (
            "Severities are many-facet Rasch: above zero is harsh, and they compare only within a subset."
            " A fit of 1 is as the model expects; above 1.5 is erratic, and below 0.5 too predictable."
        )
        columns = {"rater": "Rater"} | shares | labels(*names(OF_RASCH))
        return [
            charts.severities(rows),
            self.table("Raters beside their co-readers", widest(rows, "coread_gap"), columns, note),
        ]

    def engines(self) -> Html:
        note = "Each against H1, on all the open responses that it has scored."
        return page.table("Engines", self.results.engines, ENGINES, note) if self.results.other_engines else Html("")

    def judged(self) -> Html:
        rows = self.results.coverage.with_columns(col("reasons").list.join("; "))
        columns = {"rule": "Rule", "of": "Of", "judged": "Judged", "unjudged": "Not judged", "reasons": "Why not"}
        return page.table("What was judged", rows, columns)

    def seeded_misses(self, rows: pl.DataFrame) -> Html:
        columns = {"rater": "Rater", "response": "Response", "item": "Item", "score": "Score", "expert": "Expert"}
        return page.table("Missed seeded responses", rows, columns)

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
        columns = {"item": "Item"} | MEANS | GAP | AGREEMENT | labels("qwk_drop", "prmse")
        return [
            charts.differences("Humans against the engine, by item", results.pooled_items, "item", results),
            self.table("Items over all administrations", results.pooled_items, columns),
            self.items(results.items),
            self.engines(),
        ]

    def counts(self) -> Html:
        names = {"events": "Events", "duplicates": "Duplicates", "rejected": "Unusable", "responses": "Responses"}
        names |= {"human_only": "Without an engine score", "machine_only": "Without an H1"}
        names |= {"truncated": "Engine scores truncated"}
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
                charts.gaps(f"Raw and standardized gaps by {dimension}", rows, results.config.human_weight),
            ]
        columns = {"group": "Group", "dimension": "Dimension", "candidates": "Candidates", "n": "n"} | GAP
        columns |= labels("standardized_gap", "contributory_gap", "qwk", "mean_administration_qwk")
        return [*blocks, self.table("Groups", widest(results.groups, "mean_diff"), columns)]

    def administrations(self) -> list[Html]:
        rows, name = self.results.administrations, {"administration": "Administration"}
        means = MEANS | {"h1_h2_machine_mean": "H2 mean", "h1_h2_machine_sd": "H2 SD"} | GAP | labels("sd_ratio")
        means |= {"h1_h2_mean_diff": "H1-H2 difference", "h1_h2_sd_ratio": "H1-H2 SD ratio"}
        agreement = labels("candidate_r", "candidate_r_low", "candidate_r_high")
        agreement |= {"h1_h2_candidate_r": "H1-H2 candidate r"} | labels("mean_item_qwk", "qwk")
        agreement |= {"h1_h2_qwk": "H1-H2 QWK"} | labels("qwk_drop", "r_drop", "prmse")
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

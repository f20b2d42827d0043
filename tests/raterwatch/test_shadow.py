import polars as pl
import pytest

from raterwatch import api
from streams.errors import InputError
from tests.support.panels import SECOND, Panel, counted, events

col = pl.col


@pytest.mark.parametrize("configured", [{}, {"engine": "e1"}])
def test_a_shadow_engine_that_is_off_on_one_item_changes_only_that_item(configured):
    reads = Panel(1, 8, 300, items=2).frame().with_columns(machine="score")
    harsher = reads.head(-1).with_columns(
        col("time") + 5000 * SECOND, machine=col("machine") - 0.5 * (col("item") == "1"), engine=pl.lit("e2")
    )
    found = counted(events(reads), events(harsher).filter(role=0), **configured).shadow("e2")
    assert (found.current, found.scored) == ("e1", 2399)
    assert found.items["gained"].to_list() == [[], ["mean_diff", "smd"]]
    assert found.items["shadow_mean_diff"].to_list() == pytest.approx([0, 0.5], abs=0.05)
    flagged = found.raters.filter(rule="rater_item_bias").select("item", "direction", "shadow_direction")
    assert flagged.rows() == [("1", None, "lenient")] * 8


@pytest.mark.parametrize(("engine", "message"), [("e9", "scored nothing.*'e1'"), ("e1", "only engine")])
def test_an_engine_that_cannot_be_compared_is_named(engine, message):
    with pytest.raises(InputError, match=message):
        counted(events(Panel(1, 2, 5).frame())).shadow(engine)


def test_the_real_second_engine_changes_the_flags_that_a_plain_join_finds(shared):
    files = [shared / "data/ellipse" / name for name in ("scores.csv", "second_engine.csv")]
    found = api.replay(*files, groups="source", scale="1-5").shadow("exp030_v3_small")

    table = pl.concat(map(pl.read_csv, files))

    def flagged(engines):
        engine = engines.unique(["response", "item"], keep="last").select("response", "item", machine="score")
        reads = table.filter(role="human").join(engine, on=["response", "item"])
        cells = reads.group_by("rater", "item").agg(pl.len(), bias=(col("score") - col("machine").clip(1, 5)).mean())
        return set(cells.filter(col("len") > 20, col("bias").abs() >= 0.3).select("rater", "item").rows())

    changed = flagged(table.filter(rater="exp001")) ^ flagged(table.filter(role="machine"))
    assert changed and set(found.raters.filter(rule="rater_item_bias").select("rater", "item").rows()) == changed
    assert (found.current, found.groups.height) == ("exp001", 5)

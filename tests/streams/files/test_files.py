"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import json
import re

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import raterwatch
from raterwatch import InputError

CLEAN = "response,h1,h1_rater,machine,time,language\n" + "".join(
    f"{i:03},{1 + i % 7 / 2:g},Zoë,{1.125 + i % 3},2026-03-{i + 1:02} 14:30:00,Français\n" for i in range(25)
)
DATE = r"2026-03-(\d\d) 14:30:00"


def replay(tmp_path, content, name="scores.csv", **options):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return raterwatch.replay(path, **options)


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN).replace('"1,125"', '"1,1250"'),
    "title and empty rows": "March scores, by rater\n\n" + CLEAN.replace("\n010", "\n,,,,,\n\n010") + "\n\n",
    "headers as words": CLEAN.replace("response,h1,h1_rater,machine", " Response ,H1,H1 Rater,MACHINE"),
    "spaces and a trailing separator": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "month first": re.sub(DATE, r"3/\1/26 2:30 PM", CLEAN),
    "day first": re.sub(DATE, r"\1.03.2026 14:30", CLEAN),
    "named month": re.sub(DATE, r'"March \1, 2026 16:30 +02:00"', CLEAN),
    "serial dates": re.sub(DATE, lambda day: str(46081 + int(day[1]) + 14.5 / 24), CLEAN),
    "NA for gaps": CLEAN.replace("\n", ",NA,NA\n").replace("language,NA,NA", "language,h2,candidate"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_reads_the_same(tmp_path, way):
    expected = replay(tmp_path, CLEAN, groups="language").to_dict()
    assert (expected["counts"]["paired"], expected["scale"], expected["raters"][0]["rater"]) == (25, "1-4:0.5", "Zoë")
    assert replay(tmp_path, SAVED[way], groups="language").to_dict() == expected


def test_json_lines_and_a_json_array_read_the_same_as_csv(tmp_path):
    rows = list(csv.DictReader(CLEAN.splitlines()))
    expected = replay(tmp_path, CLEAN).to_dict()
    lines = "\r\n\r\n".join(json.dumps(row | {"extra": [1]}) for row in rows)
    for content in lines, lines.encode("utf-16"), json.dumps(rows, indent=2):
        assert replay(tmp_path, content, "scores.jsonl").to_dict() == expected


def test_a_workbooks_table_is_found_and_its_rows_keep_their_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "Exported in March")
        sheet = book.add_worksheet("Scores")
        for row, cells in enumerate(
            [["Title"], ["Id", "Human", "Engine"], [7, 3, 2.5], [8, 9, 2], [9, 2, 2], ["Average", 3, 2.2]], 2
        ):
            sheet.write_row(row, 1, cells)
    results = raterwatch.replay(
        tmp_path / "book.xlsx", scale="1-4", columns={"response": "id", "h1": "human", "machine": "engine"}
    )
    assert results.rejected["row"].unique().to_list() == [6, 8]
    assert results.responses.drop_nulls("h1").select("response", "h1", "machine").rows() == [("7", 3, 2.5), ("9", 2, 2)]


def test_the_two_sides_pair_across_files_and_wide_rows_without_ids_do_not(tmp_path):
    (humans := tmp_path / "humans.csv").write_text("response,role,score,region\n007,h1,3,NA\n7,h1,1,NA\n")
    (engine := tmp_path / "engine.jsonl").write_text('{"response": "007", "role": "machine", "score": 2}\n')
    results = raterwatch.replay(humans, engine, scale="1-4", groups="region")
    assert results.groups.select("group", "n", "mean_diff").rows() == [("NA", 1, 1)]
    for path in (first := tmp_path / "a.csv"), (second := tmp_path / "b.csv"):
        path.write_text("h1,machine\n1,1\n2,2\n")
    assert raterwatch.replay(first, second).counts["paired"] == 4


def test_without_times_moments_are_rows_and_nothing_is_rolling(tmp_path):
    results = replay(tmp_path, "h1,h1_rater,machine\n" + "3,ann,2.7\n" * 30, scale="1-4").to_dict()
    assert [alert["raised"] for alert in results["alerts"] if alert["rule"] == "rater_bias"] == [21]
    assert results["overall"]["rolling"] is None


def test_an_untimed_row_comes_after_all_above_it_but_a_lone_engine_score_goes_with_its_human(tmp_path):
    timed = "response,role,rater,score,time\n" + "".join(f"{i},h1,ann,4,2026-03-{28 - i:02}\n" for i in range(22))
    untimed = "".join(f"{i},machine,e,2,\n" for i in range(22)) + "0,h1,ann,3,\n"
    results = replay(tmp_path, timed + untimed, scale="1-4")
    assert results.responses.filter(response="0")["h1"].item() == 3
    assert results.firing.filter(rule="rater_bias")["raised"].item().day == 27


def test_a_trait_named_total_a_group_named_star_and_a_negative_scale_are_ordinary(tmp_path, cli):
    (path := tmp_path / "s.csv").write_text("item,h1,machine,*\n" + "Grammar,-2,-1,a\nTotal,2,1,b\n" * 4)
    results = json.loads(cli("replay", path, "--scale", "-2-2", "--group", "*", "--json")[1])
    assert [(group["dimension"], group["n"]) for group in results["groups"]] == [("*", 4), ("*", 4)]


def test_an_unused_half_point_is_not_taken_for_a_missing_value_code(tmp_path):
    rows = "".join(f"{score},2\n" for score in (1, 1.5, 2, 2.5, 3, 4))
    assert replay(tmp_path, "h1,machine\n" + rows).to_dict()["scale"] == "1-4:0.5"


def test_codes_of_ones_own_in_score_cells_are_suggested_and_then_read(tmp_path, cli):
    (path := tmp_path / "s.csv").write_text("h1,machine\n1,1\n2,2\nOT,2\not,3\nOT,1\n")
    assert "add: --code OT --code ot" in cli("replay", path, "--scale", "1-4")[2]
    counts = json.loads(cli("replay", path, "--scale", "1-4", "--code", "OT", "--json")[1])["counts"]
    assert (counts["rejected"], counts["human_coded"], counts["paired"]) == (0, 3, 2)


def test_unusable_rows_are_named_counted_and_written_out(tmp_path, cli):
    (path := tmp_path / "s.csv").write_text(
        "response,role,score\na,h1,3\nb,h1,9\na,machine,2\n=c,machine,inf\nd,h1,2,5\n"
    )
    status, out, err = cli("replay", path, "--scale", "1-4", "--json", "--rejected", tmp_path / "bad.csv")
    counts = json.loads(out)["counts"]
    assert (status, counts["events"], counts["rejected"], counts["paired"]) == (0, 5, 3, 1)
    assert f"{path}, row 3: score: '9.0' is not on the scale 1-4" in err
    assert pl.read_csv(tmp_path / "bad.csv").select("row", "response").rows() == [(3, "b"), (5, "'=c"), (6, "d")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            "id,role,score\na,h1,3\n",
            {},
            "no column 'response'. Columns found: id, role, score. Name yours with --column response=NAME",
        ),
        ("h1,engine\n1,2\n", {}, "--column machine=NAME"),
        ("h1,machine\n1,2\n", {"columns": {"h2": "second"}}, "no column 'second'"),
        ("h1,machine\n1,2\n", {"groups": "region"}, "--group NAME"),
        ("h1,machine\n1,2\n", {"columns": {"rating": "h1"}}, "'rating' is not a field"),
        ("h1,H1,machine\n1,2,3\n", {}, "2 different columns are named 'h1'"),
        ("h1,machine\n1,1\n2,2\n3,3\n4,4\n9,2\n", {}, "jump from 4 to 9"),
        ("h1,machine\n-1,1\n0,2\n1,3\n2,2\n", {}, "one human score is negative"),
        ("h1,machine\n" + "1,1\n2,2\n" * 50 + "1.5,2\n", {}, "nearly all human scores are whole numbers"),
        ("h1,machine\n" + "".join(f"{score},2\n" for score in (1, 2, 3, 4, 5, 6, 7, 9)), {}, "jump from 7 to 9"),
        ("response,score,machine\na,1,2\n", {}, "--column h1=NAME"),
        ("item,h1,machine\nessay,1,2\n", {"scale": "1-4", "items": {"Essay": {}}}, "the scores are of 'essay'"),
        ("h1,machine,machine_rater\n1,1,a\n2,2,b\n", {"engine": "A"}, "'A' has scored nothing. These have: a, b"),
        ("h1,machine,time\n1,1,202603100800\n", {"scale": "1-4"}, "time: '202603100800'"),
        ("h1,machine\n3,3\n", {}, "--scale"),
        ("h1,machine,time\n1,1,03/04/2026\n", {"scale": "1-4"}, "--dates dmy or --dates mdy"),
        ('h1,h1_rater,machine\n1,a"b,2\n2,c,2\n', {}, "from line 2: a stray quote"),
        ("h1,machine\n", {}, "has a header but no rows"),
        ("", {}, "the file is empty"),
        ("h1,machine\nx,y\n", {}, "no row can be used"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(tmp_path, content, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        replay(tmp_path, content, **options)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, suffix, data):
    path = tmp_path_factory.mktemp("fuzz") / f"scores.{suffix}"
    table = pl.read_csv(CLEAN.encode()).head(5)
    {"csv": table.write_csv, "jsonl": table.write_ndjson, "xlsx": table.write_excel, "parquet": table.write_parquet}[
        suffix
    ](path)
    sound = path.read_bytes()
    start = data.draw(st.integers(0, 1000)) * len(sound) // 1000
    path.write_bytes(sound[:start] + data.draw(st.binary(max_size=6)) + sound[start + data.draw(st.integers(0, 200)) :])
    try:
        counts = raterwatch.replay(path, scale="1-4:0.5").counts
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert counts["events"] >= counts["rejected"] + 2 * counts["paired"]

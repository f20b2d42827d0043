import json
import subprocess
import sys

import polars as pl
import pytest
import redis
from pytest import approx

import raterwatch
from raterwatch import settings
from raterwatch.simulation.programme import Simulation
from streams.kafka.cluster import COMMANDS, REJECTED, SCORES, Cluster
from tests.support.events import event
from tests.support.services import COMMAND, free_port

SMALL = "--administrations", 2, "--candidates", 300, "--raters", 20


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    (config := tmp_path / "c.toml").write_text(
        'scale = "1-4"\nport = 1\nnamespace = "file"\n[thresholds]\nbias = 0.5\nqwk = 0.6\n'
    )
    environ = {"RATERWATCH_PORT": "2", "RATERWATCH_SCALE": "1-5", "RATERWATCH_THRESHOLDS__BIAS": "0.4"}
    chosen = settings.load(config, {"scale": "1-6:0.5"}, environ)
    assert (str(chosen.scale), chosen.port, chosen.namespace) == ("1-6:0.5", 2, "file")
    assert (chosen.thresholds.bias, chosen.thresholds.qwk) == (0.4, 0.6)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("scael = 1", "unknown field `scael`"),
        ("[thresholds]\nbias = -1", "thresholds.bias"),
        ("[thresholds]\nbais = 1", "unknown field `bais`"),
        ('scale = "4-1"', "from low to high"),
        ('scale = "1-4:0.7"', "steps of 0.7"),
        ('[items.a]\nscale = "x"', "write it as 1-4"),
        ("rolling_reads = 10", "could never fire"),
        ("scale = ", "is not valid TOML"),
    ],
)
def test_a_wrong_setting_is_one_line_that_names_it(cli, tmp_path, toml, message):
    (config := tmp_path / "c.toml").write_text(toml)
    status, _, err = cli("replay", "unread.csv", "--config", config)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["replay", "absent.csv"], "absent.csv: No such file"),
        (["replay", "."], "Is a directory"),
        (["replay", "x.csv", "--colum"], "--help"),
        (["monitor"], "--scale"),
        (["monitor", "--scale", "1-4", "--kafka", "nonsense"], "HOST:PORT"),
        (["status", "--redis", "nonsense"], "--redis"),
        (["status", "--redis", f"redis://127.0.0.1:{free_port()}"], "Redis at 127.0.0.1"),
        (["status", "--namespace", "a:b"], "namespace"),
        (["simulate", "--raters", "1"], "three raters"),
        (["simulate", "--out", "absent/x.csv"], "absent/x.csv"),
        (["send", "absent.csv"], "absent.csv: No such file"),
        (["rejected", "--kafka", f"127.0.0.1:{free_port()}"], "nothing is listening"),
        (["rejected", "--resend", "absent.jsonl"], "absent.jsonl: No such file"),
        (["close", "a", "--redis", f"redis://127.0.0.1:{free_port()}"], "Redis at 127.0.0.1"),
        (["erase"], "--rater ID"),
        (["check", "--config", "absent.toml"], "absent.toml: No such file"),
        (["rescore", "ann", "absent.csv"], "absent.csv: No such file"),
        (["scorer", "--models", "absent"], "absent: No such file"),
        (["model", "fit", "absent.csv", "--strategy", "unit", "--out", "x"], "absent.csv: No such file"),
        (["model", "score", "absent.jsonl", "--strategy", "best"], "'best' is not one of"),
        (["model", "totals", "--kafka", f"127.0.0.1:{free_port()}"], "nothing is listening"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_one_line_that_names_it(cli, words, message):
    status, _, err = cli(*words)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


def test_help_imports_nothing_heavy():
    code = "import sys, raterwatch.cli as cli; cli.parser(); print({'polars', 'numpy', 'faust'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_simulated_files_are_seeded_and_alike_in_every_format(cli, tmp_path):
    found = []
    for name, seed in ("a.csv", 1), ("b.jsonl", 1), ("c.parquet", 1), ("d.csv", 2):
        assert cli("simulate", "--out", tmp_path / name, "--seed", seed, *SMALL)[0] == 0
        found.append(cli("replay", tmp_path / name, "--json")[1])
    assert found[0] == found[1] == found[2] != found[3]
    assert len(json.loads((tmp_path / "a.truth.json").read_text())["raters"]) == 8


def test_the_simulated_programme_is_shaped_like_the_papers_and_its_planted_raters_are_found(shared):
    simulation = Simulation()
    results, paper = (
        raterwatch.replay(pl.concat(simulation.events())),
        pl.read_csv(shared / "papers/administrations.csv"),
    )
    assert (results.overall.n, results.raters.height, results.groups.height) == (66_000, 210, 16)
    assert results.overall.h1_h2.n == approx(6600, rel=0.05)
    for ours, theirs in (
        ("human_mean", "h1_mean"),
        ("human_sd", "h1_sd"),
        ("machine_mean", "machine_mean"),
        ("machine_sd", "machine_sd"),
    ):
        assert results.administrations[ours].to_list() == approx(paper[theirs].to_list(), abs=0.12)
    sides = pl.read_csv(shared / "papers/language_groups.csv").filter(pl.col("shewhart") != "inside")
    outside = dict(results.firing.filter(rule="shewhart_group").select("group", "direction").rows())
    assert outside.items() >= {
        (name, "lenient" if side == "above" else "harsh") for name, side in sides["language", "shewhart"].rows()
    }
    assert set(results.firing.filter(rule="rater_bias")["rater"]) == set(simulation.planted()["rater"])


def test_the_demo_shows_alerts_as_they_fire_and_ends_with_the_replays_figures(tmp_path):
    run = subprocess.run(
        [*COMMAND, "demo", "--exit", "--json", "--port", "0", *map(str, SMALL)],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        check=True,
    )
    expected = raterwatch.replay(
        pl.concat(Simulation(administrations=2, candidates=300, raters=20).events()), scale="1-4"
    )
    assert json.loads(run.stdout)["groups"] == expected.to_dict()["groups"]
    assert "rater_bias" in run.stderr
    assert "127.0.0.1" in run.stderr
    assert not list(tmp_path.iterdir())


def test_the_terminal_shows_users_text_as_it_is(cli, tmp_path):
    (path := tmp_path / "s.csv").write_text("h1,h1_rater,machine\n" + "3,[bold]x[/],2\n2,b,2\n" * 30)
    out = cli("replay", path)[1]
    assert "Scale 2-3, inferred" in out
    assert "rater [bold]x[/]" in out


def test_a_shadow_engine_is_compared_on_the_command_line(cli, shared):
    files = shared / "data/ellipse/scores.csv", shared / "data/ellipse/second_engine.csv"
    status, out, _ = cli("shadow", "exp030_v3_small", *files, "--scale", "1-5", "--group", "source")
    assert status == 0
    assert "from exp001 to exp030_v3_small" in out
    assert "rater_item_bias" in out


def test_a_point_on_a_wide_scale_is_no_bias_and_the_terminal_says_what_was_not_tested(cli, tmp_path):
    (path := tmp_path / "s.csv").write_text("h1,h1_rater,machine\n" + "71,a,70\n40,b,40\n" * 30)
    said = cli("replay", path, "--scale", "0-100")[1]
    assert "0 alerts are firing" in said and "The drift test judged 0 of 60 reads" in said


def test_check_tries_the_services_and_the_latest_events_and_changes_nothing(cli, stack, namespace):
    def check(*words):
        status, out, _ = cli("check", "--kafka", stack.kafka, "--redis", stack.redis, "--namespace", namespace, *words)
        return status, out

    status, out = check("--scale", "1-4")
    assert status == 0 and f"{namespace}.scores does not exist" in out
    Cluster(stack.kafka, namespace).create_topics(SCORES, REJECTED, COMMANDS)
    stack.publish(f"{namespace}.scores", [event("a", "machine", 2), event("A", "h1", 3), event("b", "h1", 5)])
    status, out = check("--scale", "1-4")
    assert status == 0 and "2 of the latest 3 records are usable" in out
    assert "score: '5.0' is not on the scale 1-4" in out and "a human's ('default', 'default', 'A')" in out
    status, out = check("--scale", "1-4", "--host", "0.0.0.0", "--redis", f"redis://127.0.0.1:{free_port()}")
    assert status == 2 and "needs a token" in out and "FAULT Redis at" in out and "Kafka lets us" in out
    assert not redis.Redis.from_url(stack.redis).keys(f"*{namespace}*")

"""Remove each guard from the detectors in turn, in a copy of the source. The tests must notice every one."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.services import ROOT

# By file: what the guard is for, its text, and the text without it.
GUARDS = {
    "judge.py": [
        ("the engine has no say beside several", "engine.sd and people.weight <= 1", "engine.sd"),
        ("one partner for a step", " and (not step.of_partner.n or step.partner == read.partner)", ""),
    ],
    "evidence.py": [
        ("clip of a rater's read", 'min(max(gap / sd, -settings["clip"]), settings["clip"])', "gap / sd"),
        ("several co-readers decide alone", " or people.weight > 1", ""),
        ("the better source sets the unit", "min(engine.sd, people.sd)", "engine.sd"),
    ],
    "coreads.py": [
        ("a paged partner's gap is excused", "excused = paged_gap(raters[read.partner], scale)", "excused = 0.0"),
        ("enough co-reads of an item", "spread.n >= settings.peer_reads", "spread.n >= 1"),
        ("least SD between readers", "settings.least_sd * scale.bias)", "1e-9)"),
        ("a paged gap is no spread", "gap -= paged_gap(rater, scale)", "pass"),
        ("a gap that all have from the experts", "settings.allowance + shared", "settings.allowance"),
    ],
    "groups.py": [
        ("a group's offset", "return offset, doubt", "return 0.0, doubt"),
        ("doubt about a rater's own group", "return offset, doubt", "return offset, 0.0"),
        ("a chance offset is none", "_CHANCE = 2.0", "_CHANCE = 0.0"),
    ],
    "versus_engine.py": [
        ("least SD of a rater's read", "sd = max(sd, settings.least_sd * bias)", "sd = max(sd, 1e-9)"),
        ("enough peers", "others < settings.peers or ", "others < 1 or "),
        ("enough peers' reads", "member.recent_n < settings.peer_reads", "member.recent_n < 3"),
        ("allowance in a small pool", "(1 + 1 / others)", "1"),
        ("waiting while the engine is in doubt", "if in_doubt:", "if False:"),
        ("forgetting peers after a shift", "peers.forget(pool, state.recent[pool_number], state.members.rows)", "pass"),
        ("acquittal by a shift", "support.acquit_suspects(pool, state.raters, settings.drift.limit)", "pass"),
        ("a paged rater's gap is no norm", "d -= paged_gap(state.raters[read.rater], scale)", "pass"),
        ("a baseline that stops learning", "pool.baseline.n < settings.engine_shift.baseline_reads", "True"),
        ("enough raters for the engine's test", "pool.raters > every.drift.peers and ", ""),
        ("one step of the engine's for a candidate", "counts and half.candidate != read.candidate", "counts"),
        ("an item waits for the others", "settings.item_limit, not in_doubt)", "settings.item_limit, True)"),
        ("items rest under a shift of all", "engine_shift.rest(pool.shift)", "pass"),
    ],
    "support.py": [
        ("peers must vouch", "side.vouched and side.by_engine", "side.by_engine"),
        ("the engine must show the gap", " and side.by_engine >= limit / 2", ""),
        ("co-readers can hold a page back", " and side.by_people >= -limit / 10", ""),
        ("co-readers can clear a page", "side.by_people <= -limit / 2", "False"),
        ("no page on one partner's word", "VOUCHED if entry.rater == lead.rater else 0", "0"),
        ("nor on a gap that peers share", "entry.rater == lead.rater else 0", "entry.rater == lead.rater else -1e9"),
        ("most from one partner", "min(max(entry.evidence + evidence, -limit), limit)", "entry.evidence + evidence"),
        ("acquittal by peers", "side.witnessed <= ACQUITTED", "False"),
        ("no witness for oneself", "number == 0 or number == reader", "number == 0"),
        ("no witness who is further off", "if other.height > 0 and", "if False and"),
    ],
    "peers.py": [
        ("taking turns", "member.turns_taken + 1 > RUN", "False"),
        ("own reads are no norm", "sums.d - member.recent_d", "sums.d - member.recent_n * sums.d / sums.n"),
        ("no slope from a constant engine", "mm + dd / n", "mm"),
    ],
    "rater_drift.py": [
        ("returning candidates", "step.reads and not step.returning", "step.reads"),
        ("a rater's own variance", "max(seen, ", "max(1.0, "),
        ("correlated reads", "settings.correlation + (1 - settings.correlation) / reads", "0.0"),
        ("changed or far", " and (side.change >= limit or far)", ""),
        ("a drift is not usual", "if side.height < limit / 2:  #", "if True:  #"),
        ("least gap that is far", "max(scale.bias / found.sd, found.allowance)", "found.allowance"),
    ],
    "engine_shift.py": [
        ("least slope", "peers.fit(baseline, 0.0)", "peers.fit(baseline, -0.9)"),
        ("least SD of the engine's test", "max(sd / (1 + slope), bias)", "max(sd / (1 + slope), 1e-9)"),
        ("clip in the engine's test", 'min(max(gap / sd, -settings["clip"]), settings["clip"])', "gap / sd"),
        (
            "least shift that matters",
            "max(settings.allowance, settings.share_of_bias * bias / sd)",
            "settings.allowance",
        ),
        ("most from one rater", "MOST_FROM_ONE = 4.5", "MOST_FROM_ONE = 1e9"),
        ("slow clearing", "(2 if side.firing else 1)", "1"),
        ("both halves", "sign_of(one) != QUIET and sign_of(one) == sign_of(other)", "sign_of(one) != QUIET"),
        ("another engine clears only in time", "standing.quiet < replaced_after", "False"),
    ],
}


def passes(name="judge.py", guard="", without=""):
    """Whether the reference's tests pass without a guard. The loops run as plain Python, to save compiling them."""
    with tempfile.TemporaryDirectory() as folder:
        for part in "raterwatch", "scorers", "streams", "tests":
            shutil.copytree(ROOT / part, Path(folder, part), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        source = (path := Path(folder, "streams/detect", name)).read_text()
        assert not guard or source.count(guard) == 1, f"{name} has {guard!r} {source.count(guard)} times"
        path.write_text(source.replace(guard, without))
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "tests/streams/detect/test_reference.py"]
        run = subprocess.run(command, cwd=folder, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert run.returncode in (0, 1), run.stdout.decode()
    return run.returncode == 0


def main():
    guards = [(purpose, name, *texts) for name, own in GUARDS.items() for purpose, *texts in own]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        whole = pool.submit(passes)
        unnoticed = list(pool.map(lambda guard: passes(*guard[1:]) and guard[0], guards))
    assert whole.result(), "the tests fail with every guard in place"
    print(f"The tests noticed the removal of {unnoticed.count(False)} of {len(guards)} guards")
    sys.exit(", ".join(filter(None, unnoticed)) or None)


if __name__ == "__main__":
    main()

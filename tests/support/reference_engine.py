"""The part of the plain reference that is `engine_shift`."""

import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

SIGNS = (1, -1)


def clip(value, low, high):
    return min(max(value, low), high)


def line(points, least_slope=-math.inf):
    """Slope and residual SD of d on m, with one read's variance added to the scatter of m."""
    d, m = np.array(points).T
    d, m = d - d.mean(), m - m.mean()
    slope = max(d @ m / max(m @ m + d @ d / len(d), 1e-3), least_slope)
    return slope, math.sqrt(max(d @ d - slope * (d @ m), 0) / (len(d) - 2))


class Shift:
    """One direction of one test of the engine."""

    def __init__(self, sign, limit):
        self.sign, self.limit, self.height, self.firing, self.climb = sign, limit, 0, False, []

    def step(self, read, gap, z, allowance, spent, earned, may_fire=True):
        """Returns what the reader has now spent."""
        if self.height == 0 and not self.firing:
            self.climb = []
        self.climb.append((read["time"], gap))
        spent = math.copysign(max(abs(spent) - earned, 0), spent)
        after = clip(spent + self.sign * z - (allowance / 2 if self.firing else allowance), -4.5, 4.5)
        self.height = clip(self.height + after - spent, 0, self.limit)
        self.firing = self.height > 0 if self.firing else may_fire and self.height >= self.limit
        return after


def firing(sides):
    return next((side for side in sides if side.firing), None)


def wavering(sides):
    return side.limit - side.height if (side := firing(sides)) else max(side.height for side in sides)


class EngineTest:
    def __init__(self, config):
        self.config, self.drift, self.shift = config, config.drift, config.engine_shift
        self.pools, self.engines = {}, {}
        self.spent, self.seen, self.half_reads = defaultdict(float), defaultdict(int), [0, 0]
        self.standing, self.owners, self.episodes = {}, {}, []

    def verdict(self, subject, sign, time, climb=None, onset=None):
        direction = {1: "lenient", -1: "harsh", 0: None}[sign]
        if subject in self.standing and self.standing[subject]["direction"] != direction:
            self.episodes.append(self.standing.pop(subject) | {"cleared": time})
        if direction:
            new = dict(zip(("rule", "rater", "item"), subject, strict=True)) | {"direction": direction, "raised": time}
            latest = {"cleared": None, "onset": onset, "n": len(climb), "value": np.mean(climb)}
            self.standing[subject] = self.standing.get(subject, new) | latest

    def engine_and_pool(self, read):
        engine = self.engines.setdefault(read["engine"], self.new_engine())
        if (key := (read["engine"], read["item"])) not in self.pools:
            self.pools[key] = self.new_pool(key, half=sum(name == read["engine"] for name, _ in self.pools) % 2)
        return engine, self.pools[key]

    def new_engine(self):
        halves = [[Shift(sign, self.shift.limit) for sign in SIGNS] for _ in range(2)]
        return SimpleNamespace(halves=halves, candidates=[None, None])

    def new_pool(self, key, half):
        sides = [Shift(sign, self.shift.item_limit) for sign in SIGNS]
        turns = {"reads": 0, "debts": defaultdict(float), "last": defaultdict(int)}
        witnessing = {"suspects": [None] * 4, "entered": 0}
        return SimpleNamespace(key=key, half=half, sides=sides, recent=[], baseline=[], moved=0, **turns, **witnessing)

    def move(self, test, sides, number, read, step, may_fire=True):
        earned = (number - 1 - self.seen[test, read["rater"]]) / 4
        self.seen[test, read["rater"]] = number
        for side in sides:
            share = test, read["rater"], side.sign
            self.spent[share] = side.step(read, *step, self.spent[share], earned, may_fire)

    def test_engine(self, read, point, pool, engine):
        settings, bias, step = self.shift, self.config.thresholds_of(read["item"]).bias, None
        enough = len(pool.baseline) >= min(self.drift.peer_reads, settings.baseline_reads)
        if enough and len({rater for rater, _ in pool.recent}) > self.drift.peers:
            slope, sd = line(pool.baseline, least_slope=0)
            d, m = np.subtract(point, np.mean(pool.baseline, axis=0))
            gap, sd = (d - slope * m) / (1 + slope), max(sd / (1 + slope), bias)
            allowance = max(settings.allowance, settings.share_of_bias * bias / sd)
            step = gap, clip(gap / sd, -settings.clip, settings.clip), allowance
        if step and engine.candidates[pool.half] != read["candidate"]:
            engine.candidates[pool.half] = read["candidate"]
            self.half_reads[pool.half] += 1
            self.move(pool.half, engine.halves[pool.half], self.half_reads[pool.half], read, step)

        one, other = map(firing, engine.halves)
        both = [one, other] if one and other and one.sign == other.sign else []
        if both:
            doubt = max(map(wavering, engine.halves))
            for side in pool.sides:
                side.height, side.firing = 0, False
        else:
            doubt = max(min(one.height, other.height) for one, other in zip(*engine.halves, strict=True))
            if step:
                self.move(pool.key, pool.sides, pool.reads, read, step, may_fire=doubt <= settings.pause)
        alone = [side] if (side := firing(pool.sides)) else []
        self.announce_shift("", both, read)
        self.announce_shift(read["item"], alone, read)
        moved = sum(sides[0].sign for sides in (both, alone) if sides)
        return moved, max(doubt, wavering(pool.sides)) > settings.pause

    def announce_shift(self, item, sides, read):
        subject = "engine_shift", "", item
        if sides:
            self.owners[item] = read["engine"], 0
            climb = [gap for side in sides for _, gap in side.climb]
            self.verdict(subject, sides[0].sign, read["time"], climb, max(side.climb[0][0] for side in sides))
        elif item in self.owners:
            owner, since = self.owners[item]
            self.owners[item] = owner, since + (owner != read["engine"])
            if owner == read["engine"] or since + 1 >= self.shift.baseline_reads:
                self.verdict(subject, 0, read["time"])

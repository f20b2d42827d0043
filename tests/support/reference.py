"""`rater_drift`, `raters_differ` and `engine_shift` again, from docs/detection.md, as plain loops over lists.

Nothing here is kept as a running sum that the product keeps as one: windows and lines are worked out afresh.
"""

import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from tests.support.reference_engine import SIGNS, EngineTest, clip, firing, line


class Suspicion:
    """One direction of one rater's test."""

    def __init__(self, rater, sign):
        self.rater, self.sign, self.calm, self.climb, self.partners = rater, sign, [], [], []
        self.firing = self.differing = self.vouched = self.proven = False
        self.height = self.change = self.witnessed = self.by_engine = self.by_people = 0

    def acquit(self):
        self.height = self.change = min(self.height, self.change, max(self.by_people, 0))
        self.proven, self.witnessed, self.by_engine = False, 0, 0

    def gaps(self):
        return [read.gap for step, *_ in self.climb for read in step]

    def lead(self):
        return max(self.partners, key=lambda partner: partner.evidence, default=SimpleNamespace(evidence=0))


class Reference(EngineTest):
    def __init__(self, config):
        super().__init__(config)
        self.raters, self.groups, self.squares, self.beside = (
            {},
            defaultdict(list),
            defaultdict(list),
            defaultdict(list),
        )

    def alerts(self, reads):
        """Reads are dicts in time order: time, rater, item, engine, candidate, score, machine, expert and groups.

        `coreads` has the others' scores by their names, and `partner` is one of those.
        """
        for read in reads:
            bias = self.config.thresholds_of(read["item"]).bias
            engine = self.beside_engine(read, bias) if read["machine"] is not None and read["expert"] is None else None
            self.test_rater(read, engine, self.beside_people(read, bias), bias)
        return self.episodes + list(self.standing.values())

    def paged_gap(self, rater):
        return self.standing.get(("rater_drift", rater, ""), {"value": 0})["value"]

    def z(self, gap, sd):
        return clip(gap / sd, -self.drift.clip, self.drift.clip)

    def beside_engine(self, read, bias):
        name, (engine, pool) = read["rater"], self.engine_and_pool(read)
        offset, doubt = self.of_groups(read)
        d, m = read["score"] - read["machine"] - offset, read["machine"] - self.config.scale_of(read["item"]).low

        # A rater may be 25 reads ahead of their turns, and earns a turn for every four reads by others.
        debt = max(pool.debts[name] - (pool.reads - pool.last[name]) / 4, 0)
        as_peer = debt + 1 <= 25
        pool.reads += 1
        pool.debts[name], pool.last[name] = debt + as_peer, pool.reads

        moved, in_doubt = self.test_engine(read, (d, m), pool, engine)
        if moved != pool.moved:
            pool.moved, pool.recent = moved, []
            for suspect in filter(self.is_suspect, pool.suspects):
                suspect.acquit()
        found = self.from_peers(name, (d, m), pool, bias, doubt)
        if found and as_peer:
            self.witness(read, pool, self.z(found.gap, found.sd))
        for group in read["groups"] if found and as_peer and not in_doubt else ():
            z = self.z(found.gap + offset - self.paged_gap(name), found.sd)
            self.groups[read["engine"], group].append((name, z, z * found.sd))
        if as_peer:
            point = d - self.paged_gap(name), m
            pool.recent = [*pool.recent, (name, point)][-self.drift.window :]
            pool.baseline += [point] * (len(pool.baseline) < self.shift.baseline_reads)
        return None if in_doubt else found

    def of_groups(self, read):
        offsets, doubts = [0], [0]
        for group in read["groups"]:
            every = self.groups[read["engine"], group]
            others = [(z, gap) for rater, z, gap in every if rater != read["rater"]]
            if others and (t := abs(sum(z for z, _ in others)) / math.sqrt(len(others))) > 2:
                offsets.append(np.mean([gap for _, gap in others]) * (1 - 4 / t**2))
            doubts.append(3 * ((len(every) - len(others)) / (len(every) + 5)) ** 2 / math.sqrt(len(others) + 5))
        return max(offsets, key=abs), max(doubts)

    def from_peers(self, name, point, pool, bias, doubt):
        settings, others = self.drift, [(rater, each) for rater, each in pool.recent if rater != name]
        peers = len({rater for rater, _ in others})
        if peers < settings.peers or len(others) < settings.peer_reads:
            return None
        slope, sd = line([each for _, each in pool.recent])
        d, m = np.subtract(point, np.mean([each for _, each in others], axis=0))
        allowance = settings.allowance * (1 + 1 / peers) + doubt
        return SimpleNamespace(
            gap=d - slope * m, sd=max(sd, settings.least_sd * bias), weight=1, allowance=allowance, pool=pool
        )

    def beside_people(self, read, bias):
        if read["expert"] is not None:
            readers, scores, partner = 4, {"": read["expert"]}, ""
        elif read["coreads"]:
            readers, scores, partner = len(read["coreads"]), dict(read["coreads"]), read["partner"]
            scores[partner] -= self.paged_gap(partner)
        else:
            return None
        gap, squares, settings = read["score"] - np.mean(list(scores.values())), self.squares[read["item"]], self.drift
        misses = self.squares[read["item"], "expert"] if read["expert"] is not None else []
        variance, shared = self.fading_mean(squares), abs(self.fading_mean(misses))
        misses.append(gap - self.paged_gap(read["rater"]))
        ready = len(squares) >= settings.peer_reads
        squares.append((gap - self.paged_gap(read["rater"])) ** 2 / (1 + 1 / readers))
        sd = max(math.sqrt(2 * variance), settings.least_sd * bias)
        found = SimpleNamespace(
            gap=gap, sd=sd, weight=2 * readers / (readers + 1), allowance=settings.allowance + shared / sd
        )
        found.partner, found.from_partner = partner, read["score"] - scores[partner]
        return found if ready else None

    def fading_mean(self, values):
        mean = np.mean(values[: self.drift.window] or [0])
        for value in values[self.drift.window :]:
            mean += (value - mean) / self.drift.window
        return mean

    def is_suspect(self, side):
        return side and side.height >= self.drift.limit / 2 and not side.vouched and not side.firing

    def rater(self, name):
        sides = [Suspicion(name, sign) for sign in SIGNS]
        return self.raters.setdefault(name, SimpleNamespace(sides=sides, candidates=[], step=[], steps=[0]))

    def test_rater(self, read, engine, people, bias):
        if people and people.weight > 1:
            engine = None
        if not (found := engine or people):
            return
        if engine and people:
            human = people.sd**2 / 2
            machine = max(engine.sd**2 - human, 1e-300)
            weights, sd = [1 / human, 1 / machine], min(engine.sd, people.sd)
            gap, allowance = np.average([[each.gap, each.allowance] for each in (people, engine)], 0, weights)
            found = SimpleNamespace(
                gap=gap, sd=sd, weight=max(sd**2 / (human + 1 / sum(weights)), 1), allowance=allowance
            )

        rater = self.rater(read["rater"])
        if rater.candidates[-1:] != [read["candidate"]]:
            if rater.step and rater.candidates[-1] not in rater.candidates[-self.drift.candidates - 1 : -1]:
                self.take_step(read["rater"])
            rater.candidates.append(read["candidate"])
            rater.step = []
            self.announce_drift(read["rater"], read["time"])
        terms = self.z(found.gap, found.sd), found.allowance, max(bias / found.sd, found.allowance)
        rater.step.append(
            SimpleNamespace(
                time=read["time"], gap=found.gap, weight=found.weight, terms=terms, engine=engine, people=people
            )
        )
        for side in rater.sides if engine else ():
            if self.is_suspect(side) and side not in (pool := engine.pool).suspects:
                pool.suspects[pool.entered % 4] = side
                pool.entered += 1

    def witness(self, read, pool, z):
        for place, side in enumerate(pool.suspects):
            if not side or side.rater == read["rater"]:
                continue
            if not self.is_suspect(side):
                pool.suspects[place] = None
                continue
            opposite = self.rater(read["rater"]).sides[side.sign > 0]
            if opposite.height and abs(np.mean(opposite.gaps())) > abs(np.mean(side.gaps())):
                continue
            side.witnessed += 0.3 - side.sign * z
            if side.witnessed >= 6:
                side.vouched = True
                self.announce_drift(side.rater, read["time"])
            elif side.witnessed <= -12:
                side.acquit()

    def take_step(self, name):
        settings, limit, rater = self.drift, self.drift.limit, self.raters[name]
        weights = [read.weight for read in rater.step]
        mean, allowance, tolerance = np.average([read.terms for read in rater.step], 0, weights)
        jumps, weight = np.diff(rater.steps) ** 2 / 2, np.mean(weights)
        variance = (jumps.sum() + settings.variance_prior) / (len(jumps) + settings.variance_prior)
        variance = max(variance, settings.correlation + (1 - settings.correlation) / len(rater.step))
        rater.steps.append(mean * math.sqrt(weight))
        engines = [(self.z(each.gap, each.sd), each.allowance) for read in rater.step if (each := read.engine)]
        people = [read.people for read in rater.step if read.people]
        allowed_beside = [each.allowance for each in people if each.partner == people[0].partner]
        beside = [self.z(each.from_partner, each.sd) for each in people if each.partner == people[0].partner]

        for side in rater.sides:
            z = side.sign * mean
            if not side.height:
                side.climb, side.partners, side.by_engine, side.by_people = [], [], 0, 0
            side.climb.append((rater.step, weight, z - tolerance))
            if engines:
                evidence = np.mean([side.sign * each - allowed for each, allowed in engines]) / variance
                side.by_engine = clip(side.by_engine + evidence, -limit, limit)
            if people:
                self.hear(side, people[0].partner, (side.sign * np.mean(beside) - np.mean(allowed_beside)) / variance)
            usual = max(sum(side.calm) / (len(side.calm) + settings.gap_prior), 0)
            side.calm += [z] * bool(side.height < limit / 2)
            side.height = clip(side.height + weight * (z - allowance) / variance, 0, limit)
            side.change = clip(side.change + weight * (z - usual - allowance) / variance, 0, limit)
            excess, total = sum(each * over for _, each, over in side.climb), sum(each for _, each, _ in side.climb)
            if side.height == limit and (
                side.change == limit or excess > settings.sigmas * math.sqrt(variance * total)
            ):
                side.proven = True
            elif side.height < limit / 2:
                side.proven, side.vouched, side.witnessed = False, False, 0
        if people:
            self.beside[people[0].partner].append((name, np.mean(beside)))

    def hear(self, side, name, evidence):
        """Four partners are told apart: a new one displaces the one with least evidence, if it brings more."""
        limit, partner = self.drift.limit, next((each for each in side.partners if each.name == name), None)
        if not partner:
            partner = SimpleNamespace(name=name, evidence=0, since=len(self.beside[name]))
            if len(side.partners) < 4:
                side.partners.append(partner)
            elif evidence > (least := min(side.partners, key=lambda each: each.evidence)).evidence:
                side.partners[side.partners.index(least)] = partner
            else:
                side.by_people = max(side.by_people + evidence, -limit)
                return
        before, partner.evidence = partner.evidence, clip(partner.evidence + evidence, -limit, limit)
        side.by_people = max(side.by_people + partner.evidence - before, -limit)

    def is_borne_out(self, side):
        def doubted(partner):
            since = [z for rater, z in self.beside[partner.name][partner.since :] if rater != side.rater]
            return sum(0.3 - side.sign * z for z in since) < (6 if partner is side.lead() else 0)

        rest = side.by_people - sum(each.evidence for each in side.partners if each.evidence > 0 and doubted(each))
        half = self.drift.limit / 2
        return rest >= half or (side.vouched and side.by_engine >= half and side.by_people >= -half / 5)

    def announce_drift(self, name, time):
        sides, limit = self.raters[name].sides, self.drift.limit
        for side in sides:
            stays = side.height > 0 and side.by_people > -limit / 2
            side.firing = stays if side.firing else side.proven and self.is_borne_out(side)
            rest = side.by_people - (lead := side.lead().evidence)
            rises, stays = side.proven and lead >= limit and rest < limit / 2, side.height > 0 and rest < limit
            side.differing = not side.firing and (stays if side.differing else rises)
        differing = next((side for side in sides if side.differing), None)
        for rule, side in ("rater_drift", firing(sides)), ("raters_differ", differing):
            climb = (side.gaps(), side.climb[0][0][0].time) if side else ()
            self.verdict((rule, name, ""), side.sign if side else 0, time, *climb)

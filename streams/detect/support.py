"""Whether a gap is the rater's own, and not that of the engine or the colleague whom they were compared with.

Each side of a rater's test keeps the evidence of its climb from the engine alone, and from people alone.
A source that carries the case must be *vouched* for: others have since read beside it, without the gap.
"""

from streams.compiled import Row, Rows, compiled

# A sequential test on peers' reads. Each adds SHARED - z, with z in the suspect's direction.
SHARED = 0.3
VOUCHED, ACQUITTED = 6.0, -12.0


@compiled
def restart(side: Row) -> None:
    side.by_engine = side.by_people = 0
    for entry in side.partners:
        entry.held, entry.evidence = False, 0


@compiled
def add_from_partner(side: Row, partner: int, beside: Row, z: float, evidence: float, limit: float) -> None:
    """`beside` sums everyone's steps beside this partner, and `z` is about to be added to it.

    The partners who have given most evidence have entries. None can give more than the limit, either way.
    """
    entries, place = side.partners, 0
    for i in range(len(entries)):
        if entries[i].held and entries[i].rater == partner:
            place = i
            break
        if entries[place].held and (not entries[i].held or entries[i].evidence < entries[place].evidence):
            place = i
    entry = entries[place]
    if not (entry.held and entry.rater == partner):
        if entry.held and evidence <= entry.evidence:
            side.by_people = max(side.by_people + evidence, -limit)
            return
        entry.held, entry.rater, entry.evidence, entry.n, entry.z = True, partner, 0, beside.n, beside.z
    entry.n += 1  # so that `beside`, less the entry, is what others have added since
    entry.z += z
    given = min(max(entry.evidence + evidence, -limit), limit)
    side.by_people = max(side.by_people + given - entry.evidence, -limit)
    entry.evidence = given


@compiled
def leading_partner(side: Row) -> Row:
    place = 0
    for i in range(len(side.partners)):
        if side.partners[i].evidence > side.partners[place].evidence:
            place = i
    return side.partners[place]


@compiled
def is_borne_out(side: Row, sign: int, raters: Rows, limit: float) -> bool:
    """By the engine, unless people lean the other way; or by people, without any who may be off themselves."""
    if side.vouched and side.by_engine >= limit / 2 and side.by_people >= -limit / 10:
        return True
    rest, lead = side.by_people, leading_partner(side)
    for entry in side.partners:
        if entry.evidence > 0:
            beside = raters[entry.rater].beside
            vouching = SHARED * (beside.n - entry.n) - sign * (beside.z - entry.z)
            if vouching < (VOUCHED if entry.rater == lead.rater else 0):
                rest -= entry.evidence
    return bool(rest >= limit / 2)


@compiled
def rests_on_one_partner(side: Row, limit: float) -> bool:
    """Once it does, it takes more to undo than it took to bring about."""
    lead = leading_partner(side).evidence
    if side.differing:
        return bool(side.height > 0 and side.by_people - lead < limit)
    return bool(side.proven and lead >= limit and side.by_people - lead < limit / 2)


@compiled
def is_overruled(side: Row, limit: float) -> bool:
    return bool(side.by_people <= -limit / 2)


@compiled
def is_suspect(side: Row, limit: float) -> bool:
    """Whether peers' reads beside the engine are wanted."""
    return bool(side.height >= limit / 2 and not side.vouched and not side.firing)


@compiled
def ask_for_witnesses(pool: Row, rater: Row, number: int, limit: float) -> None:
    """Enter a rater whose sum is halfway up among the pool's suspects, in the place of the oldest."""
    for i in range(2):
        suspect = 2 * number + i
        if is_suspect(rater.drift[i], limit):
            listed = False
            for other in pool.suspects:
                listed |= other == suspect
            if not listed:
                pool.suspects[pool.next_suspect] = suspect
                pool.next_suspect = (pool.next_suspect + 1) % len(pool.suspects)


@compiled
def witness(pool: Row, place: int, raters: Rows, reader: int, z: float, limit: float) -> int:
    """Weigh a read for one of the pool's suspects. Returns their number if the engine is now vouched for.

    While one rater reads alone, their drift and a shift of the engine look the same. The next readers
    tell which it was.
    """
    number, i = divmod(int(pool.suspects[place]), 2)
    if number == 0 or number == reader:
        return 0
    side = raters[number].drift[i]
    if not is_suspect(side, limit):
        pool.suspects[place] = 0
        return 0
    other = raters[reader].drift[1 - i]
    if other.height > 0 and abs(other.gap) * side.reads > abs(side.gap) * other.reads:
        return 0  # the reader is further off the other way, and in a small pool may be why the suspect looks off
    side.witnessed += SHARED - (1 - 2 * i) * z
    if side.witnessed <= ACQUITTED:
        _acquit(side)
    side.vouched = side.witnessed >= VOUCHED
    return number if side.vouched else 0


@compiled
def acquit_suspects(pool: Row, raters: Rows, limit: float) -> None:
    """The engine has moved, which accounts for them."""
    for suspect in pool.suspects:
        side = raters[suspect // 2].drift[suspect % 2]
        if suspect and is_suspect(side, limit):
            _acquit(side)


@compiled
def _acquit(side: Row) -> None:
    """Of what the engine has said. What people have said stands."""
    side.height = side.change = min(side.height, side.change, max(side.by_people, 0))
    side.by_engine, side.proven, side.witnessed = 0, False, 0

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streams.stats.rolling import latest_sums


@given(st.lists(st.integers(0, 40), min_size=1, max_size=200), st.integers(1, 12))
def test_latest_sums_match_sorting_the_members_after_each_change(toggled, size):
    members, signs, expected = set(), [], []
    for rank in toggled:
        signs.append(-1 if rank in members else 1)
        members ^= {rank}
        expected.append(sum(member**2 - 99 for member in sorted(members)[-size:]))
    rank, stop = np.array(toggled), np.arange(1, len(toggled) + 1)
    assert latest_sums(rank, np.array(signs), rank**2 - 99, 0 * stop, stop, size).tolist() == expected

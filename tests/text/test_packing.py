import numpy as np
import pytest

from glossax.text import packing


def test_every_segment_is_in_one_row_and_rows_are_nearly_full():
    lengths = np.random.default_rng(0).integers(3, 80, 2000)
    rows = packing.plan_rows(lengths, 128)
    assert sorted(index for row in rows for index in row) == list(range(2000))
    assert max(lengths[row].sum() for row in rows) <= 128
    assert lengths.sum() / (len(rows) * 128) > 0.98


@pytest.mark.parametrize("capacity", [1, 2, 7, 30])
def test_windows_own_each_piece_once_and_away_from_their_edges(capacity):
    for count in range(1, 100):
        windows = packing.windows(count, capacity)
        assert [piece for w in windows for piece in range(w.own_start, w.own_end)] == list(range(count))
        for w in windows:
            assert 0 <= w.start <= w.own_start <= w.own_end <= w.end <= min(count, w.start + capacity)
            assert w.start == 0 or w.own_start - w.start >= capacity // 4
            assert w.end == count or w.end - w.own_end >= capacity // 4


def test_a_row_restarts_positions_and_pads_targets_with_ignore():
    segments = [{"ids": np.array(ids), "gold_x": np.array(ids)} for ids in ([7, 8, 9], [5, 6])]
    assert {name: values.tolist() for name, values in packing.fill_row(segments, 6).items()} == {
        "ids": [7, 8, 9, 5, 6, 0],
        "gold_x": [7, 8, 9, 5, 6, -1],
        "segments": [1, 1, 1, 2, 2, 0],
        "positions": [0, 1, 2, 0, 1, 0],
    }

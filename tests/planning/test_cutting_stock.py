from collections import Counter
from random import Random

import numpy as np
import pytest

from scheduler.engine.cutting_stock import gap_worth


def worth_of(gaps, wanted, capacities):
    return gap_worth(Counter(wanted), np.array(capacities)).of(np.array(gaps)).tolist()


def test_a_gap_is_worth_nothing_when_more_are_left_than_its_pieces_can_fill():
    assert worth_of([200, 800, 1000], {800: 10, 150: 3}, [1000]) == pytest.approx([0, 1000, 1000])


def test_a_gap_is_worth_its_share_of_a_device_when_its_pieces_would_otherwise_open_one():
    assert worth_of([200, 800, 1000], {800: 3, 200: 30}, [1000]) == pytest.approx([200, 800, 1000])


def test_pieces_that_fill_a_large_device_exactly_still_fit():
    thirds = worth_of([8192, 16384, 24576], {8192: 30, 24001: 1}, [24576])
    assert thirds == pytest.approx([8192, 16384, 24576], rel=0.01)


def test_each_size_is_priced_on_the_common_device_that_suits_it():
    assert worth_of([60, 100], {60: 10, 100: 10}, [60] * 10 + [100] * 10) == pytest.approx([60, 100])
    assert worth_of([60, 100, 200], {60: 10, 100: 10}, [60, 200] + [100] * 50) == pytest.approx([100, 100, 200])


@pytest.mark.parametrize("wanted", [{}, {500: 9}, {1: 5, 2: 5}, {2000: 1, 3000: 1}, dict.fromkeys(range(100, 900), 1)])
def test_there_is_no_plan_without_a_few_sizes_that_share_a_device(wanted):
    assert gap_worth(Counter(wanted), np.array([0, 1000])) is None


@pytest.mark.parametrize("seed", range(12))
def test_any_menu_of_sizes_gets_prices_that_no_cut_can_beat(seed):
    rng = Random(seed)
    capacity = rng.choice([40, 100, 1000])
    sizes = rng.sample(range(capacity // 20, capacity + 1), rng.choice([2, 5, 12, 32]))
    wanted = {size: rng.randint(1, 99) for size in sizes}
    worth = np.array(worth_of(range(capacity + 1), wanted, [capacity]))
    assert (worth + worth[::-1]).max() <= capacity * 1.001
    # By duality the prices add up to the stock that the best plan uses, which is no less than the pieces' own size.
    assert sum(worth[size] * count for size, count in wanted.items()) >= 0.99 * np.dot(sizes, list(wanted.values()))

import random

import pytest

from analytics.aggregators import ApproxDistinct, Quantiles
from analytics.errors import UsageError
from analytics.testing.laws import check_laws


def fold(aggregator, values, parts=7):
    state = aggregator.empty()
    for start in range(parts):
        state = aggregator.merge(state, aggregator.add_all(aggregator.empty(), values[start::parts]))
    return aggregator.finish(state)


@pytest.mark.parametrize("aggregator", [ApproxDistinct(), Quantiles(), Quantiles(ranks=0.5)], ids=repr)
def test_sketches_obey_the_laws(aggregator):
    check_laws(aggregator, random.Random(0).choices([None, *range(50)], k=100))


def test_a_distinct_count_is_within_its_stated_error():
    assert fold(ApproxDistinct(), [f"user{n % 100_000}" for n in range(150_000)]) == pytest.approx(
        100_000, rel=0.025
    )


def test_equal_values_count_once_and_nulls_never():
    assert fold(ApproxDistinct(), [1, 1.0, "1", "", None, 2**70, 0.5]) == 5
    assert fold(ApproxDistinct(), [None]) == 0


def test_quantiles_are_near_their_ranks():
    values = random.Random(0).sample(range(100_000), 100_000)
    # The sketch draws its own random numbers, so this allows twice the stated error.
    assert fold(Quantiles(ranks=[0.5, 0.99]), values) == pytest.approx([50_000, 99_000], abs=1400)


def test_quantiles_of_few_values_are_exact():
    assert fold(Quantiles(ranks=[0, 0.5, 1]), [5, None, 1, 3]) == [1, 3, 5]
    assert fold(Quantiles(), [None]) is None


def test_quantiles_refuse_text_and_percentages():
    with pytest.raises(UsageError, match="holds text"):
        fold(Quantiles("x"), ["12"])
    with pytest.raises(UsageError, match="from 0 to 1"):
        Quantiles(ranks=95)

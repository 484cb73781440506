import pytest

from analytics.contracts.logic import Aggregator
from analytics.testing.laws import check_laws


class Bag(Aggregator):
    def empty(self):
        return []

    def add(self, state, value):
        state.append(value)
        return state

    def merge(self, left, right):
        left.extend(right)
        return left

    def finish(self, state):
        return sorted(state)


class InArrivalOrder(Bag):
    def finish(self, state):
        return state


class DrainsItsSecond(Bag):
    def merge(self, left, right):
        while right:
            left.append(right.pop())
        return left


class StartsWithSomething(Bag):
    def empty(self):
        return [0]


class HoldsAFunction(Bag):
    def empty(self):
        return [lambda: None]

    def finish(self, state):
        return sorted(value for value in state if not callable(value))


def test_a_lawful_aggregator_passes_and_leaves_the_values_alone():
    values = list(range(20))
    check_laws(Bag(), values)
    assert values == list(range(20))


@pytest.mark.parametrize(
    ("aggregator", "law"),
    [
        (InArrivalOrder(), "merged in any order"),
        (DrainsItsSecond(), "second argument unchanged"),
        (StartsWithSomething(), "merging with empty"),
        (HoldsAFunction(), "survives pickling"),
    ],
)
def test_a_broken_law_is_named(aggregator, law):
    with pytest.raises(AssertionError, match=law):
        check_laws(aggregator, range(20))

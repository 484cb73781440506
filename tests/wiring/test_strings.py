import threading
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from injector import Module

from analytics import UsageError
from analytics.wiring import Bind, dumps, loads
from tests.wiring.parts import Greeter, Hello, Settings

literals = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
awkward_text = st.text(";:@()'\"\\+,= \n#a")
modules = st.builds(
    Settings,
    literals | awkward_text,
    st.floats(allow_nan=False),
    st.lists(awkward_text),
    st.none() | st.dates(),
) | st.builds(
    Bind,
    st.just(Greeter),
    st.just(Hello),
    st.fixed_dictionaries({}, optional={"times": st.integers(), "word": awkward_text}),
    st.booleans(),
    st.sampled_from([None, "singleton", "worker"]),
)


@given(st.lists(modules, max_size=4))
def test_any_wiring_round_trips(wired):
    text = dumps(wired)
    assert loads(text) == wired
    assert dumps(loads(text)) == text


@given(st.text(";:@()'\"\\+,=. \nab1[]*"))
def test_any_text_is_read_or_refused_clearly(text):
    try:
        assert loads(text) == []
    except UsageError as error:
        assert "The wiring has" in str(error)


def test_dates_and_paths_travel_as_text():
    module = Settings(day=date(2024, 2, 29), folder=Path("a/b"))
    assert dumps(module) == "tests.wiring.parts.Settings(names=[], day='2024-02-29', folder='a/b')"
    assert loads(dumps(module)) == [module]


def test_arguments_are_never_run_as_code(tmp_path):
    with pytest.raises(UsageError, match="name=literal"):
        loads(f"tests.wiring.parts.Settings(anything=open('{tmp_path}/x', 'w'))")
    assert not list(tmp_path.iterdir())


def test_an_object_cannot_be_an_argument():
    with pytest.raises(UsageError, match="anything: a lock cannot be written"):
        dumps(Settings(threading.Lock()))


def test_a_module_must_keep_its_arguments():
    class Forgetful(Module):
        def __init__(self, size=1): ...

    with pytest.raises(UsageError, match='does not keep its argument "size"'):
        dumps(Forgetful(2))


@pytest.mark.parametrize("text", ["a.B(x=" + "[" * 5000 + "]" * 5000 + ")", "a" * 1_000_001])
def test_input_past_the_limits_is_refused(text):
    with pytest.raises(UsageError):
        loads(text)


def test_a_module_that_changes_its_argument_is_refused():
    class InSeconds(Module):
        def __init__(self, minutes=1):
            self.minutes = minutes * 60

    with pytest.raises(UsageError, match='changes its argument "minutes"'):
        dumps(InSeconds(2))

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from kubepace.api.units import format_cpu, format_duration, parse_amount, parse_cpu, parse_duration


@pytest.mark.parametrize(
    "text", ["2", "1.5", ".5", "+1", "1500m", "250000u", "12345n", "1e3", "4Gi", "1k", "2E", "1E3"]
)
def test_quantities_agree_with_the_kubernetes_client(text):
    assert parse_amount(text) == parse_quantity(text)


@pytest.mark.parametrize("text", ["", "two", "1 m", "1mi", "1e999", "nan"])
def test_other_text_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_amount(text)


def test_cpu_is_rounded_up_to_a_millicore():
    assert parse_cpu("0.0001") == 0.001


@given(st.integers(0, 4_096_000))
def test_cpu_survives_being_written(millicores):
    assert parse_cpu(format_cpu(millicores / 1000)) == millicores / 1000


@given(st.integers(0, 10**8))
def test_a_duration_survives_being_written(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


def test_minutes_are_not_milliseconds():
    assert (parse_duration("5m"), parse_duration("5ms"), parse_duration("1m5ms")) == (
        300,
        0.005,
        60.005,
    )

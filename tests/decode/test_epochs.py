import random

import pytest

from stream_drift.columns import NO_TIME
from stream_drift.decode.times import MICROSECONDS_IN, to_milliseconds


@pytest.mark.parametrize("time_format", ["", *MICROSECONDS_IN])
def test_whole_numbers_read_as_their_floats_do_in_any_company(time_format):
    rng = random.Random(0)
    for _ in range(500):
        digits = rng.sample(range(1, 21), rng.choice([1, 1, 2]))
        numbers = [rng.choice([1, 1, 1, 1, -1]) * rng.randrange(10 ** rng.choice(digits)) for _ in range(3)]
        alone = [to_milliseconds([float(number)], "UTC", time_format)[0] for number in numbers]
        assert to_milliseconds(numbers, "UTC", time_format).tolist() == alone


def test_a_boolean_among_whole_numbers_is_no_time():
    assert to_milliseconds([1_700_000_000, True]).tolist() == [1_700_000_000_000, NO_TIME]

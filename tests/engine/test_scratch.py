"""Values on disk, whose files are used again."""

import os
import random

import pytest

from stream_drift.judge.scratch import CacheError, Scratch

SIZES = [1, 3_000, 4_000, 300_000, 3_000_000]


def test_what_was_read_stays_as_it_was_while_other_values_come_and_go(tmp_path):
    dice, scratch, kept, seen = random.Random(0), Scratch(tmp_path, 10_000), {}, []
    for _ in range(100):
        value = dice.randbytes(dice.choice(SIZES))
        kept[scratch.add(value)] = value
        if len(kept) > 5:
            number = dice.choice(list(kept))
            seen.append((scratch.read(number), kept.pop(number)))
            scratch.remove(number)
    assert all(bytes(read) == value for read, value in seen)


def test_few_files_are_kept_once_a_backlog_is_gone(tmp_path):
    scratch = Scratch(tmp_path, 0)
    for number in [scratch.add(bytes(5_000)) for _ in range(1_000)]:
        scratch.remove(number)
    assert len(list(tmp_path.glob("*/*"))) < 100


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, os.path.getsize(path) - 1)])
def test_a_harmed_file_is_noticed(tmp_path, size, harm):
    scratch = Scratch(tmp_path, 0)
    number = scratch.add(bytes(size))
    harm(*tmp_path.glob("*/*"))
    with pytest.raises(CacheError, match="deleted or cut short"):
        scratch.read(number)

"""The same rows give the same Table, whichever format carries them."""

import gzip
import json
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_drift import limits
from stream_drift.columns import CHANGE, Field
from stream_drift.config.monitor import Feature
from stream_drift.errors import InputError
from stream_drift.files import read_tables
from tests.support.decoding import WRONG
from tests.support.files import SOURCE, hashed, instant, read

ROWS = [
    {"id": 7, "ts": "2026-03-29T01:30:00", "amount": 12.5, "zip": "01234", "floor": 3, "new": True, "country": "NA"},
    {"id": 8, "ts": "2026-03-29T02:30:00", "amount": None, "zip": "99999", "floor": None, "new": False, "country": "É"},
    {"id": 9, "ts": "2026-10-25T02:30:00", "amount": -0.1, "zip": None, "floor": 4, "new": None, "country": 'a,"b"\nc'},
]
FIELDS = [
    Field("id", "id"),
    Field("ts", "time", ("Europe/Paris", "")),
    Field("amount", "number"),
    *(Field(name, "text") for name in ("zip", "floor", "new", "country")),
]
EXPECTED = {
    "id": hashed("7", "8", "9"),
    "ts": [instant("2026-03-29T00:30Z"), instant("2026-03-29T01:30Z"), instant("2026-10-25T00:30Z")],
    "amount": [12.5, None, -0.1],
    "zip": ["01234", "99999", None],
    "floor": ["3", None, "4"],
    "new": ["true", "false", None],
    "country": ["NA", "É", 'a,"b"\nc'],
}


def json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def parquet(path, table):
    pq.write_table(table if isinstance(table, pa.Table) else pa.Table.from_pylist(table), path)
    return path


def typed_frame():
    return pd.DataFrame(ROWS).astype({"ts": "datetime64[ns]", "country": "category"})


def saved(path, write):
    write(path)
    return path


FORMS = {
    "jsonl": lambda folder: json_lines(folder / "a.jsonl", ROWS),
    "jsonl.gz": lambda folder: saved(
        folder / "a.jsonl.gz", lambda path: path.write_bytes(gzip.compress("\n".join(map(json.dumps, ROWS)).encode()))
    ),
    "pandas csv": lambda folder: saved(folder / "a.csv", typed_frame().to_csv),
    "csv.gz": lambda folder: saved(folder / "a.csv.gz", typed_frame().to_csv),
    "polars tsv": lambda folder: saved(folder / "a.tsv", lambda p: pl.DataFrame(ROWS).write_csv(p, separator="\t")),
    "parquet of text": lambda folder: parquet(folder / "a.parquet", ROWS),
    "typed parquet with no suffix": lambda folder: saved(folder / "a", typed_frame().to_parquet),
    "pandas": lambda _: typed_frame().set_index("id"),
    "polars": lambda _: pl.DataFrame(ROWS).cast({"country": pl.Categorical, "amount": pl.Decimal(9, 2)}),
    "arrow": lambda _: pa.concat_tables([pa.Table.from_pylist(ROWS)[:1], pa.Table.from_pylist(ROWS)[1:]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_columns(form, tmp_path):
    assert read(FORMS[form](tmp_path), FIELDS).columns == EXPECTED


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_column_is_named_unless_it_is_optional(form, tmp_path):
    data, fields = FORMS[form](tmp_path), [Field("amont", "number"), Field("when", "time", ("UTC", "")), *FIELDS]
    with pytest.raises(InputError, match=r"lacks `amont`\. It has .*`zip`.* Did you mean `amount`"):
        read(data, fields, optional=["when"])
    assert read(data, fields, optional=["amont", "when"]).columns == EXPECTED | {
        "amont": [None] * 3,
        "when": [None] * 3,
    }


@pytest.mark.parametrize(
    ("values", "kind", "as_text", "as_number"),
    [
        ([0.1, 7.0], pa.float32(), ["0.1", "7"], [float(np.float32(0.1)), 7.0]),
        ([Decimal("7.00"), Decimal("0.57")], pa.decimal128(9, 2), ["7", "0.57"], [7.0, 0.57]),
        ([2**63 + 1, None], pa.uint64(), [str(2**63 + 1), None], [2.0**63, None]),
        ([True, False], pa.bool_(), ["true", "false"], [1.0, 0.0]),
        (["1.5", "x", ""], pa.string_view(), ["1.5", "x", None], [1.5, WRONG, None]),
        ([float("nan"), 2.0], pa.float64(), [None, "2"], [None, 2.0]),
        ([date(2026, 1, 31)], pa.date32(), ["2026-01-31"], [WRONG]),
        ([20_484, 2**31 - 1], pa.date32(), ["2026-01-31", None], [WRONG, None]),
        ([[0.8], [0.1, 0.2]], pa.list_(pa.float64()), [None, None], [0.8, WRONG]),
        ([None], pa.null(), [None], [None]),
    ],
)
def test_arrow_types_read_as_their_json_would(values, kind, as_text, as_number):
    table = pa.table(dict.fromkeys("abc", pa.array(values, kind)))
    columns = read(table, [Field("a", "text"), Field("b", "number"), Field("c", "id")]).columns
    assert columns == {"a": as_text, "b": as_number, "c": hashed(*as_text)}


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(2026, 1, 31), None], pa.timestamp("s")),
        pa.array([date(2026, 1, 31), None]),
        pa.array([1769835600_000_000_999, None], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([1769835600, None]),
        pa.array([1769835600_000.0, float("nan")]),
        pa.array(["2026-01-31T05:00:00Z", None]),
        pa.array(["31/01/2026", None]),
    ],
)
def test_only_times_without_an_offset_are_in_the_monitors_zone(times):
    field = Field("ts", "time", ("America/New_York", ""))
    assert read(pa.table({"ts": times}), [field]).columns["ts"] == [instant("2026-01-31T05:00Z"), None]


def test_one_odd_value_in_a_pandas_column_costs_that_value():
    frame = pd.DataFrame({"x": [1.5, "oops", None, 2], "unread": [object()] * 4})
    assert read(frame, [Field("x", "number")]).columns["x"] == [1.5, WRONG, None, 2.0]


NESTED = [
    {"u": {"a.b": 1, "v": [5, 6]}, "items": [{"p": 0.1}, {"p": 0.2}], "ids": ["x", "y"], "s": [0.2, 0.8]},
    {"u": None, "items": [], "ids": None, "s": None},
    {"u": {"a.b": 3, "v": [7]}, "items": [None, {"p": 0.4}], "ids": ["z"], "s": [1.0]},
]
NESTED_FORMS = {
    "jsonl": lambda folder: json_lines(folder / "a.jsonl", NESTED),
    "parquet": lambda folder: parquet(folder / "a.parquet", NESTED),
    "polars": lambda _: pl.DataFrame(NESTED),
    "json in csv": lambda folder: saved(folder / "a.csv", pd.DataFrame(NESTED).map(json.dumps).to_csv),
}


@pytest.mark.parametrize("form", NESTED_FORMS)
def test_paths_reach_members_and_items(form, tmp_path):
    data = NESTED_FORMS[form](tmp_path)
    fields = [Field("u.a.b", "number"), Field("u.v.1", "text"), Field("s", "scores", ("cat", "dog"))]
    assert read(data, fields).columns == {
        "u.a.b": [1, None, 3],
        "u.v.1": ["6", None, None],
        "s": [[0.2, 0.8], [None, None], [None, None]],
    }
    for path in ("u.c", "u.v.2"):
        with pytest.raises(InputError, match=f"lacks `{path}`"):
            read(data, [Field(path, "number")])


@pytest.mark.parametrize("form", NESTED_FORMS)
def test_explode_gives_a_row_for_each_item(form, tmp_path):
    fields = [Field(path, "number") for path in ("items.p", "$index", "u.a.b", CHANGE)] + [Field("ids.$index", "text")]
    result = read(NESTED_FORMS[form](tmp_path), fields, explode="items")
    assert (result.records, result.record) == (3, [0, 0, 2, 2])
    assert result.columns == {
        "items.p": [0.1, 0.2, None, 0.4],
        "$index": [0, 1, 0, 1],
        "u.a.b": [1, 1, 3, 3],
        CHANGE: [0, 0, 0, 0],
        "ids.$index": ["x", "y", "z", None],
    }


def test_a_list_past_the_limit_rejects_its_record():
    table = pa.table({"items": [[1.0], [0.0] * (limits.ROWS_PER_RECORD + 1), [2.0]]})
    result = read(table, [Field("items", "number")], explode="items")
    assert (result.columns["items"], result.record, list(result.rejected)) == ([1, 2], [0, 2], [1])


def test_map_columns_are_read_by_key():
    table = pa.table({"m": pa.array([{"cat": 0.2, "dog": 0.8}, {"dog": 1.0}], pa.map_(pa.string(), pa.float64()))})
    fields = [Field("m.cat", "number"), Field("m", "scores", ("cat", "dog"))]
    assert read(table, fields).columns == {"m.cat": [0.2, None], "m": [[0.2, 0.8], [None, 1.0]]}


def test_scores_may_have_a_column_for_each_class():
    table = pa.table({"p_dog": [0.8], "p_cat": [0.2]})
    assert read(table, [Field("p", "scores", ("cat", "dog"))]).columns == {"p": [[0.2, 0.8]]}


@pytest.mark.parametrize("write", [json_lines, parquet])
@pytest.mark.parametrize(
    ("settings", "paths"),
    [
        ({"feature_array": "x", "features": {"age": "numeric", "km": "numeric"}}, ["x.0", "x.1"]),
        ({"features": {"age": Feature("numeric", "u.years"), "km": "numeric"}}, ["u.years", "km"]),
        ({"features": {"f.age": "numeric", "f.km": "numeric"}, "envelope": "kserve"}, ["f.age", "f.km"]),
        ({"explode": "items"}, ["items.age", "km"]),
    ],
)
def test_a_flat_training_set_serves_a_nested_topic(write, settings, paths, tmp_path):
    data = write(tmp_path / "train", [{"age": 41, "km": 2}])
    assert list(read(data, [Field(path, "number") for path in paths], **settings).columns.values()) == [[41], [2]]


@pytest.mark.parametrize("write", [json_lines, parquet])
def test_kafka_metadata_comes_from_columns(write, tmp_path):
    fields = [Field("$key", "text"), Field("$timestamp", "time", ("UTC", "")), Field("$header.trace", "text")]
    for names in (("$key", "$timestamp", "$header.trace"), ("key", "timestamp", "trace")):
        data = write(tmp_path / "a", [dict(zip(names, ("k", 1769835600_000, "t"), strict=True))])
        assert list(read(data, fields).columns.values()) == [["k"], [1769835600_000], ["t"]]
    with pytest.raises(InputError, match="no Kafka timestamp: set `time`"):
        read(write(tmp_path / "a", [{"x": 1}]), fields[1:])


def test_json_lines_open_envelopes_and_reject_only_broken_lines(tmp_path):
    path = tmp_path / "a.jsonl"
    too_long = json.dumps({"op": "c", "after": {"x": "y" * 3 * limits.RECORD_BYTES}})
    path.write_text(
        f'{{"op":"c","after":{{"x":1}}}}\r\n\r\n// note\n{{"op":\r\n{too_long}\n{{"op":"d","before":{{"x":2}}}}'
    )
    result = read(path, [Field("x", "number"), Field(CHANGE, "number")], envelope="debezium")
    assert (result.columns, result.records, list(result.rejected)) == ({"x": [1, 2], CHANGE: [0, 2]}, 4, [1, 2])


def test_a_json_member_may_be_null_throughout_or_first_appear_late(tmp_path):
    path = json_lines(tmp_path / "a.jsonl", [{"none": None, "pad": "x" * 100}] * 5_000 + [{"late": 1}])
    columns = read(path, [Field("none", "number"), Field("late", "number")]).columns
    assert (set(columns["none"]), columns["late"][-2:]) == ({None}, [None, 1])


def test_a_folder_of_parts_is_one_table(tmp_path):
    for day, rows in (("day=1", [{"x": 1}]), ("day=2", [{"x": 2.5, "added": "a"}])):
        (tmp_path / day).mkdir()
        parquet(tmp_path / day / "part-0.snappy.parquet", rows)
    (tmp_path / "_SUCCESS").touch()
    fields = [Field("x", "number"), Field("added", "text"), Field("day", "text")]
    assert read(tmp_path, fields).columns == {"x": [1, 2.5], "added": [None, "a"], "day": ["1", "2"]}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        read(tmp_path, fields)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", None, "No such file"),
        ("a.csv", b"\n", "is empty"),
        ("a.csv", "x\n1\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", b"x\n1\ncaf\xe9\n", "line 3: the text is not UTF-8"),
        ("a.csv.gz", gzip.compress(b"x\n1\n" * 999)[:-20], "damaged or cut short"),
        ("a.parquet", b"PAR1 cut", "damaged or cut short"),
        ("a.json", b'[\n {"x": 1}\n]', "one JSON document"),
        ("a.jsonl", b"x,y\n1,2\n", "line 1: the value is not valid JSON"),
        ("a.csv", b"x,x\n1,2\n", "two columns named `x`"),
    ],
)
def test_an_unreadable_file_says_why(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, [Field("x", "text")])


@pytest.mark.parametrize(
    ("checksums", "intact", "damaged", "message"),
    [
        (False, b"Paris", b"Par\xffs", "text is not UTF-8"),
        (False, b"city", b"c\xffty", "text is not UTF-8"),
        (True, b"Paris", b"Parks", "checksum"),
    ],
)
def test_a_damaged_parquet_file_says_so(checksums, intact, damaged, message, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"city": ["Paris"]}), path, compression="none", write_page_checksum=checksums)
    path.write_bytes(path.read_bytes().replace(intact, damaged))
    with pytest.raises(InputError, match=f"{message}.* damaged or cut short"):
        read(path, [Field("city", "text")])


def test_a_parquet_footer_that_counts_no_rows_hides_none(tmp_path):
    path = parquet(tmp_path / "a.parquet", [{"x": 1}] * 7)
    # In Thrift's compact form: the file's 7 rows, and then the start of its list of one row group.
    path.write_bytes(path.read_bytes().replace(b"\x16\x0e\x19\x1c", b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(path).num_rows == 0
    assert read(path, [Field("x", "number")]).columns == {"x": [1] * 7}


@pytest.mark.parametrize("suffix", ["csv", "ndjson", "parquet"])
def test_a_large_file_streams_without_pandas(suffix, tmp_path):
    count, path = 200_000, tmp_path / f"a.{suffix}"
    times = pl.datetime_range(
        datetime(2026, 1, 1), datetime(2026, 1, 1) + timedelta(seconds=count - 1), "1s", eager=True
    )
    getattr(pl.DataFrame({"x": np.arange(count) / 2, "ts": times}), f"write_{suffix}")(path)
    shares = []
    tables = list(read_tables(path, SOURCE, [Field("x", "number")], on_progress=shares.append))
    assert np.array_equal(
        np.concatenate([table.columns[Field("x", "number")] for table in tables]), np.arange(count) / 2
    )
    assert max(table.records for table in tables) < 80_000
    assert shares == sorted(shares) and 0 < shares[0] < shares[-1] == 1
    script = (
        "import sys; from stream_drift.columns import Field; from tests.support.files import read;"
        "read(sys.argv[1], [Field('x', 'number'), Field('x', 'id'), Field('ts', 'time', ('Asia/Tokyo', ''))]);"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0

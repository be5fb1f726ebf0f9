import random

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2

from tests.support.decoding import NEW_YEAR, damaged, decode, moment, number, read, rows, text
from tests.support.registry import serialized

ITEM = """
name: "item.proto" package: "shop" syntax: "proto3"
message_type { name: "Item" field { name: "price" number: 1 type: TYPE_DOUBLE } }
"""
SCORED = """
name: "scored.proto" package: "ml" syntax: "proto3"
dependency: ["item.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
             "google/protobuf/struct.proto", "google/type/date.proto", "confluent/type/decimal.proto"]
enum_type { name: "Size" value { name: "SMALL" number: 0 } value { name: "LARGE" number: 1 } }
message_type {
  name: "Scored"
  field { name: "x" number: 1 type: TYPE_DOUBLE }
  field { name: "maybe" number: 2 type: TYPE_INT64 proto3_optional: true oneof_index: 0 }
  field { name: "wrapped" number: 3 type_name: ".google.protobuf.DoubleValue" }
  field { name: "at" number: 4 type_name: ".google.protobuf.Timestamp" }
  field { name: "size" number: 5 type_name: ".ml.Size" }
  field { name: "items" number: 6 type_name: ".shop.Item" label: LABEL_REPEATED }
  field { name: "counts" number: 7 type_name: ".ml.Scored.CountsEntry" label: LABEL_REPEATED }
  field { name: "free" number: 8 type_name: ".google.protobuf.Struct" }
  field { name: "day" number: 9 type_name: ".google.type.Date" }
  field { name: "amount" number: 10 type_name: ".confluent.type.Decimal" }
  field { name: "name" number: 11 type: TYPE_STRING }
  field { name: "next" number: 12 type_name: ".ml.Scored" }
  oneof_decl { name: "_maybe" }
  nested_type {
    name: "CountsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_INT32 } field { name: "value" number: 2 type: TYPE_FLOAT }
  }
}
message_type {
  name: "Other" field { name: "x" number: 7 type: TYPE_SINT32 }
  nested_type { name: "Inner" field { name: "x" number: 3 type: TYPE_STRING } }
}
"""
LATER = 'name: "later.proto" message_type { name: "Later" field { name: "x" number: 2 type: TYPE_FLOAT } }'
FLAT = """
name: "flat.proto" syntax: "proto3"
message_type {
  name: "Flat" field { name: "x" number: 1 type: TYPE_DOUBLE } field { name: "shop" number: 2 type: TYPE_STRING }
}
"""
POOL = DescriptorPool()
for module in (timestamp_pb2, wrappers_pb2, struct_pb2, date_pb2, decimal_pb2):
    POOL.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
for definition in (ITEM, SCORED, LATER, FLAT):
    POOL.Add(text_format.Parse(definition, FileDescriptorProto()))

FULL = """
x: 1.5 maybe: 0 wrapped {} at { seconds: 1767225600 nanos: 123999999 } size: LARGE items { price: 1 } items { price: 2 }
counts { key: 7 value: 0.5 } free { fields { key: "a" value { list_value { values { number_value: 3 } } } } }
day { year: 2026 month: 1 day: 1 } amount { value: "\\004\\322" scale: 2 } name: "secret" next { x: 9 }
"""
FULL_AND_EMPTY = {
    number("x"): (1.5, 0),
    number("maybe"): (0, None),
    number("wrapped"): (0, None),
    moment("at"): (NEW_YEAR + 123, None),
    text("size"): ("LARGE", "SMALL"),
    number("items.1.price"): (2, None),
    number("counts.7"): (0.5, None),
    number("free.a.0"): (3, None),
    moment("day"): (NEW_YEAR, None),
    number("amount"): (12.34, None),
    text("name"): ("secret", None),
    number("next.x"): (9, None),
}


@pytest.fixture
def write(registry):
    def write(name, content, in_header=False):
        kind = GetMessageClass(POOL.FindMessageTypeByName(name))
        conf = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
        return serialized(ProtobufSerializer(kind, registry.client(), conf), text_format.Parse(content, kind()))

    return write


@pytest.fixture
def protobuf(registry):
    return {"format": "protobuf", "schema_registry": registry.url}


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize("envelope", [None, "connect"])
def test_types_and_defaults(write, protobuf, in_header, envelope):
    records = [write("ml.Scored", content, in_header) for content in (FULL, "")]
    assert read(records, list(FULL_AND_EMPTY), envelope=envelope, **protobuf) == list(
        zip(*FULL_AND_EMPTY.values(), strict=True)
    )


@pytest.mark.parametrize("others", [[], list(FULL_AND_EMPTY)[1:]])
def test_message_types_schemas_and_framings_on_one_topic(write, protobuf, others):
    records = [write("ml.Other", "x: -1"), write("ml.Scored", "x: 2"), write("ml.Other.Inner", 'x: "3"', True)]
    records += [write("Later", "x: 4"), write("Later", ""), write("ml.Other.Inner", 'x: "5"')]
    assert [row[0] for row in read(records, [number("x"), *others], **protobuf)] == [-1, 2, 3, 4, None, 5]


@pytest.mark.parametrize("bad", [b"\x7f\xff", b"\0\x09\x01", b""], ids=["indexes", "body", "cut short"])
@pytest.mark.parametrize("place", [0, 1])
def test_one_bad_record_among_plain_ones(write, protobuf, bad, place):
    values = [write("Flat", content).value() for content in ('x: 1.5 shop: "a"', 'shop: "b"')]
    values.insert(place, values[0][:5] + bad)
    fields = [number("x"), text("shop")]
    assert read(values[:place] + values[place + 1 :], fields, **protobuf) == [(1.5, "a"), (0, "b")]
    table = decode(values, fields, **protobuf)
    assert ([row[1:] for row in rows(table, fields)], list(table.rejected)) == ([(1.5, "a"), (0, "b")], [place])


def test_indexes_that_lead_to_the_entry_of_a_map_are_damage(write, protobuf):
    good = write("ml.Scored", "x: 2").value()
    assert list(decode([good[:5] + b"\x04\0\0\x08\x01", good], [number("x")], **protobuf).rejected) == [0]


def test_a_record_that_is_cut_short_takes_nothing_from_the_next(write, protobuf):
    cut, whole = write("Flat", 'shop: "abcdefghijklm"').value()[:-11], write("Flat", "x: 1").value()
    table = decode([cut, whole], [number("x")], **protobuf)
    assert (rows(table, [number("x")]), list(table.rejected)) == ([(1, 1)], [0])


def test_explode(write, protobuf):
    fields = [number("x"), number("items.price")]
    assert read([write("ml.Scored", FULL)], fields, explode="items", **protobuf) == [(1.5, 1), (1.5, 2)]


def test_nesting(write, protobuf):
    kind = GetMessageClass(POOL.FindMessageTypeByName("ml.Scored"))
    records = []
    for depth in (64, 500):
        inner = outer = kind()
        for _ in range(depth - 1):
            inner = inner.next
        inner.x = 1
        records.append(write("ml.Scored", "").value() + outer.SerializeToString())
    assert list(decode(records, [number("next.x")], **protobuf).rejected) == [1]


def test_damaged_records_cost_only_themselves(write, protobuf):
    good, rng, fields = write("ml.Scored", FULL).value(), random.Random(1), list(FULL_AND_EMPTY)
    table = decode(
        [each for _ in range(3000) for each in (good, good[:5] + damaged(rng, good[5:]))], fields, **protobuf
    )
    expected = tuple(full for full, _ in FULL_AND_EMPTY.values())
    assert [row[1:] for row in rows(table, fields) if row[0] % 2 == 0] == [expected] * 3000
    assert len(table.rejected) > 1000
    assert not any("secret" in reason for reason in table.rejected.values())

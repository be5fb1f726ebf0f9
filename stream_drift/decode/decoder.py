"""Turns batches of messages into one Table."""

from collections.abc import Sequence

from stream_drift.columns import Field, Message, Table
from stream_drift.config.monitor import Source
from stream_drift.decode.collecting import Collector
from stream_drift.decode.parsing import Parser


class Decoder:
    def __init__(self, source: Source, fields: Sequence[Field]) -> None:
        self._collector = Collector(source, fields)
        self._parser = Parser(source, [field.path for field in fields])
        self._records = 0

    @property
    def size(self) -> int:
        """About how many bytes wait to be taken."""
        return self._collector.size

    def latest_time(self) -> int:
        """No time in the last batch is later than this."""
        return self._collector.latest_time()

    def feed(self, messages: Sequence[Message]) -> None:
        """Never raises for a bad record. After RegistryOutage nothing of the batch is taken: feed it again later."""
        self._collector.add(self._parser.parse(messages, range(self._records, self._records + len(messages))))
        self._records += len(messages)

    def take(self) -> Table:
        """All that was fed since the last call."""
        records, self._records = self._records, 0
        return self._collector.take(records)


def decoder_for(source: Source, fields: Sequence[Field]) -> Decoder:
    """Only the source's `format`, `envelope`, `explode` and `schema_registry` are used."""
    return Decoder(source, fields)

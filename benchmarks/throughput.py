"""One worker beside its peers, on the same topics: 20-feature JSON predictions in 30 daily windows, with outcomes.

Every figure covers a whole process, start-up included. A message is a prediction or an outcome.
"""

import statistics
import sys
from typing import NamedTuple

from benchmarks.measuring import expect, heading, measure_peer, median, options, row
from benchmarks.service import Service
from benchmarks.topics import cluster, delete_topics, filled
from benchmarks.workload import ROLES, Workload
from stream_drift.blocks import JudgeInput
from stream_drift.codec import unpack
from stream_drift.judge.frontier import Frontier
from stream_drift.kafka.chunks import Assembler
from stream_drift.kafka.topics import blocks_topic

CONTESTANTS = {
    "consume": "`consume()` alone",
    "poll": "`poll()` and `orjson.loads`",
    "untuned": "The same, with librdkafka's defaults",
    "datasketches": "DataSketches and a dict join",
    "whylogs": "whylogs and a dict join",
    "quix": "Quix Streams, its join, exactly-once",
    "run": "`stream-drift run`",
}


class Details(NamedTuple):
    internal_share: float
    median_delay: float
    longest_delay: float
    summarise: float
    judge: float


def event_delays(service):
    """Seconds from the block that completes each window to its score, by the records' timestamps."""
    (monitor,), frontier, assembler, reached = service.config.monitors, Frontier(), Assembler(), []
    for message in service.stream.kafka.read(blocks_topic(service.config)):
        if packed := assembler.add(message.key(), message.offset(), message.value()):
            for report in unpack(packed, JudgeInput).reports:
                frontier.hear(report)
            frontier.update(monitor, service.config.idle)
            reached.append((frontier.reach.predictions, message.timestamp()[1]))
    for (_, end), scored_at in service.scored_at.items():
        yield (scored_at - next(at for reach, at in reached if reach >= monitor.calendar.window_at(end - 1))) / 1000


def run_ours(stream, details):
    with Service(stream) as service:
        cost, delays = service.timed(), list(event_delays(service))
        share = service.internal_bytes() / stream.written["bytes"]
        stages = (service.metric("stage_cpu_seconds_total", stage=stage) for stage in ("summarise", "judge"))
        details.append(Details(share, statistics.median(delays), max(delays), *stages))
    return cost


def run_peer(name, stream, **more):
    job = {
        "bootstrap": stream.kafka.bootstrap,
        "topics": {role: stream.topic(role) for role in ROLES},
        "counts": stream.written,
        "kinds": stream.workload.kinds,
        "window": stream.workload.window,
    }
    cost, done = measure_peer(name, job | more)
    if group := done.pop("group", None):
        delete_topics(stream.kafka, group)
    for what, count in done.items():
        expect(f"{name}'s {what}", count, stream.messages if what == "messages" else stream.written["rows"])
    return cost


def main():
    parser = options(__doc__, 3_000_000, CONTESTANTS)
    parser.add_argument("--repeat", type=int, default=1, help="alternate so many times, and report medians")
    chosen = parser.parse_args()
    runs, details = {name: [] for name in chosen.only}, []
    with cluster() as kafka, filled(kafka, Workload(chosen.rows)) as stream:
        for _ in range(chosen.repeat):
            for name, costs in runs.items():
                costs.append(run_ours(stream, details) if name == "run" else run_peer(name, stream))
                print(f"{name}: {costs[-1].cpu:.2f} s of CPU", file=sys.stderr)

    print(f"\n{stream.messages:,} messages, {stream.written['bytes'] / 1e6:,.0f} MB.")
    heading("", "CPU µs a message", "Messages a second", "Peak MB")
    for name, costs in runs.items():
        cpu, wall, memory = median(costs)
        row(CONTESTANTS[name], f"{cpu / stream.messages * 1e6:.2f}", f"{stream.messages / wall:,.0f}", f"{memory:,.0f}")
    if details:
        ours = median(details)
        heading("`stream-drift run` counted every record and joined every label", "")
        row("Internal topics, before compression, as a share of the input", f"{ours.internal_share:.1%}")
        row("From the closing flush to a window's score, median", f"{ours.median_delay:.2f} s")
        row("The same, longest", f"{ours.longest_delay:.2f} s")
        row("The main thread's CPU in summarise, and in judge", f"{ours.summarise:.1f} s, {ours.judge:.1f} s")


if __name__ == "__main__":
    main()

"""One worker on traffic of other shapes, each beside the main case. Every figure includes start-up.

The judge's work goes by windows and not by messages, so each case states its rows in a window, and that work is
also shown alone. --rows sizes the main case, and the others in proportion.

A machine's speed drifts, and a topic's first reading may come from disk. So the main case is run again before every
run of another, and of repeated runs the cheapest counts.
"""

from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.encoding import encoders
from benchmarks.measuring import heading, options, row
from benchmarks.service import Service
from benchmarks.throughput import run_peer
from benchmarks.topics import cluster, filled
from benchmarks.workload import Workload
from stream_drift.timeline import DAY, HOUR
from tests.support.registry import StandInRegistry

MANY = {"monitors": 200, "windows": 3}
# For each case: its title, its rows as a multiple of the main case's, and how it differs.
CASES = {
    "main": ("20 features, 1 monitor", 1, {}),
    "narrow": ("5 features", 2, {"features": 5}),
    "wide": ("500 features", 0.1, {"features": 500, "windows": 4}),
    "monitors": ("200 monitors, own topics", 3, MANY | {"shared_topic": False, "partitions": (1, 1)}),
    "shared": ("200 monitors, one topic", 3, MANY),
    "text-times": ("Text timestamps", 1, {"text_times": True}),
    "lists": ("Exploded lists of 10", 1, {"items": 10}),
    "segments": ("1,000 segment values", 1, {"segment_values": 1_000}),
    "categories": ("A million categories", 1, {"user_values": 1_000_000}),
    "bad": ("1% bad records", 1, {"bad_share": 0.01}),
    "horizon": (  # the main case's stream, for 92 days
        "90-day horizon, hourly windows",
        4.6,
        {"window": HOUR, "windows": 92 * 24, "horizon": 90 * DAY, "longest_delay": 60 * DAY},
    ),
    "avro": ("Avro", 0.5, {"format": "avro", "windows": 10}),
    "protobuf": ("Protobuf", 1, {"format": "protobuf"}),
}


class Result(NamedTuple):
    """CPU in µs a message and ns a byte, the judge's ms a window, and peak MB."""

    a_message: float
    a_byte: float
    judging: float
    memory: float


def workload_of(case, rows):
    _, size, shape = CASES[case]
    return Workload(round(rows * size / 10) * 10, **{"windows": 20} | shape)


def run_worker(stream, **settings):
    with Service(stream, **settings) as service:
        cost, judging = service.timed(), service.metric("stage_cpu_seconds_total", stage="judge")
    units = cost.cpu / stream.messages * 1e6, cost.cpu / stream.written["bytes"] * 1e9
    return Result(*units, judging / (stream.workload.windows * stream.workload.monitors) * 1e3, cost.memory)


def run_case(base, workload, repeat):
    """The results of the case and of the main one, and µs a message for loops that only decode with the library."""
    with ExitStack() as stack:
        settings, encode = {}, None
        if workload.format != "json":
            registry = stack.enter_context(StandInRegistry())
            settings, encode = {"schema_registry": registry.url}, encoders(workload, registry)
        stream = base if workload == base.workload else stack.enter_context(filled(base.kafka, workload, encode))
        mains, ours, loops = [], [], {"parser": [], "deserializer": []} if encode else {}
        for _ in range(repeat):
            mains.append(run_worker(base))
            ours.append(mains[-1] if stream is base else run_worker(stream, **settings))
            for name, costs in loops.items():
                costs.append(run_peer(name, stream, format=workload.format, **settings).cpu / stream.messages * 1e6)
        return min(ours), min(mains), [min(costs) for costs in loops.values()]


def main():
    parser = options(__doc__, 2_000_000, CASES)
    parser.add_argument("--repeat", type=int, default=1, help="run each case so many times")
    chosen, libraries = parser.parse_args(), {}
    costs = "CPU µs a message", "The main case's", "CPU a byte, to main", "Judge, ms a window", "Peak MB"
    heading("Case", "Rows a window", *costs)
    with cluster() as kafka, filled(kafka, workload_of("main", chosen.rows)) as base:
        for case in filter(chosen.only.__contains__, CASES):
            title, workload = CASES[case][0], workload_of(case, chosen.rows)
            ours, usual, loops = run_case(base, workload, chosen.repeat)
            cpu = (f"{figure:.2f}" for figure in (ours.a_message, usual.a_message, ours.a_byte / usual.a_byte))
            rows = workload.rows // (workload.windows * workload.monitors)
            row(title, f"{rows:,}", *cpu, f"{ours.judging:.0f}", f"{ours.memory:,.0f}")
            if loops:
                libraries[title] = [f"{figure:.2f}" for figure in (ours.a_message, *loops)]
        if libraries:
            heading("CPU µs a message", "`run`", "`poll()` and the bare parser", "`poll()` and confluent-kafka's")
            for title, cells in libraries.items():
                row(title, *cells)


if __name__ == "__main__":
    main()

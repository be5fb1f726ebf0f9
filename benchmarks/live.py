"""The share of a core that live traffic takes, once started and with no window closing, beside loops that only poll.

A producer with default settings writes each prediction and its outcome as they happen.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks.measuring import ROOT, heading, options, row
from benchmarks.service import Service
from benchmarks.topics import cluster, empty
from benchmarks.workload import ROLES, Workload

# For each case: its title, its messages a second, and how it differs from one monitor on 6 and 4 partitions.
CASES = {
    "10": ("1 monitor", 10, {}),
    "1k": ("1 monitor", 1_000, {}),
    "10k": ("1 monitor", 10_000, {}),
    "100k": ("1 monitor", 100_000, {}),
    "partitions": ("1 monitor, 80 partitions", 100_000, {"partitions": (48, 32)}),
    "monitors": ("200 monitors, own topics", 20_000, {"monitors": 200, "shared_topic": False, "partitions": (1, 1)}),
    "shared": ("200 monitors, one topic", 20_000, {"monitors": 200}),
}
SETTLING = 12  # seconds: two flushes, by which every monitor has its judge


@contextmanager
def worker(stream):
    with Service(stream) as service:
        yield service.start().wait_until_ready().pid
        written = stream.messages
        service.follow(lambda: time.sleep(1) or service.metric("records_total", result="accepted") >= written)


@contextmanager
def loop(name, stream):
    topics = {stream.topic(role, number) for role in ROLES for number in range(stream.workload.monitors)}
    job = {"topics": {topic: topic for topic in topics}, "counts": dict.fromkeys(topics, 2**60)}
    words = ["-m", "benchmarks.peers.reading", name, json.dumps(job | {"bootstrap": stream.kafka.bootstrap})]
    with subprocess.Popen([sys.executable, *words], cwd=ROOT) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def share_of_a_core(kafka, name, workload, rate, seconds):
    reader = worker if name == "run" else partial(loop, name)
    with empty(kafka, workload) as stream, stream.live(rate // 2), reader(stream) as pid:
        time.sleep(SETTLING)
        process, messages = psutil.Process(pid), stream.messages
        cpu = sum(process.cpu_times()[:2])
        time.sleep(seconds)
        if stream.messages - messages < 0.9 * rate * seconds:
            sys.exit(f"The producer cannot write {rate:,} messages a second on this machine.")
        return (sum(process.cpu_times()[:2]) - cpu) / seconds


def main():
    parser = options(__doc__, None, CASES)
    parser.add_argument("--seconds", type=float, default=20, help="how long to watch each")
    chosen = parser.parse_args()
    heading("Case", "Messages a second", "`run`", "`poll()` and `orjson.loads`", "The same, with a worker's settings")
    with cluster() as kafka:
        for title, rate, shape in map(CASES.get, chosen.only):
            workload = Workload(0, **shape)
            shares = [
                share_of_a_core(kafka, name, workload, rate, chosen.seconds) for name in ("run", "untuned", "poll")
            ]
            row(title, f"{rate:,}", *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()

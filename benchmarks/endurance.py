"""Long and lopsided runs on small, compressed records. --rows sizes the soak, and the others in proportion.

soak      one worker reads 50 million records in 50 windows, and its memory is sampled as it goes
ahead     one partition is read for a month of hourly windows before the others have any record
takeover  a worker that never held a monitor takes it over with 20 million pending predictions, while its live
          monitors, with windows of a second, go on being scored
"""

import time

import numpy as np

from benchmarks.measuring import expect, heading, options, row
from benchmarks.service import Service
from benchmarks.topics import cluster, empty, filled
from benchmarks.workload import Workload
from stream_drift.timeline import DAY, HOUR, SECOND

SMALL = {"features": 3, "compression": "lz4"}
LIVE_MONITORS, LIVE_RATE = 8, 100


def memory_until(service, worker, done):
    """Resident MB, about ten times a second, each beside the number of windows scored by then."""
    samples = []
    service.follow(lambda: samples.append((len(service.scored_at), worker.memory("VmRSS"))) or done())
    return np.array(samples).T


def soak(kafka, rows):
    with filled(kafka, Workload(rows, windows=50, **SMALL)) as stream, Service(stream) as service:
        worker = service.start()
        scored, memory = memory_until(service, worker, service.finished)
        service.verify()
        heading(f"Soak of {stream.messages:,} records: windows scored", "Median MB", "Highest MB")
        for first in range(0, 50, 5):
            if len(part := memory[(first <= scored) & (scored < first + 5)]):
                row(f"{first} to {first + 4}", f"{np.median(part):,.0f}", f"{part.max():,.0f}")
        row("All", f"{np.median(memory):,.0f}", f"{worker.memory():,.0f}")


def ahead(kafka, rows):
    workload = Workload(rows // 2, window=HOUR, windows=30 * 24, longest_delay=HOUR, **SMALL)
    partitions = workload.partitions[0]
    # With a long `idle`, the empty partitions hold every window open, as partitions with a backlog would.
    with empty(kafka, workload) as stream, Service(stream, idle="1d") as service:
        worker = service.start()
        heading(f"One partition of {partitions} a month ahead, in {workload.rows:,} predictions", "Highest MB")

        def report(phase, done):
            row(phase, f"{memory_until(service, worker, done)[1].max():,.0f}")

        def is_read():
            time.sleep(1)  # a scrape costs the worker CPU
            return service.metric("records_total", result="accepted") == stream.messages

        for number, (predictions, _) in enumerate(workload.tables(closing=True), 1):
            stream.write("predictions", predictions.gather_every(partitions), 0)
            if number % 15 == 0:
                report(f"Ahead by {stream.messages:,} records", is_read)
        report("Ahead by the whole month", is_read)
        expect("windows scored while the other partitions were behind", len(service.scored_at), 0)
        for predictions, outcomes in workload.tables(closing=True):
            for partition in range(1, partitions):
                stream.write("predictions", predictions.gather_every(partitions, partition), partition)
            stream.write("outcomes", outcomes)
        service.follow(service.finished)
        service.verify()
        row("Peak, once the others have caught up and all is scored", f"{worker.memory():,.0f}")


def takeover(kafka, rows):
    workload = Workload(rows * 4 // 5, windows=20, horizon=90 * DAY, labelled=0.01, **SMALL)
    quick = Workload(0, window=SECOND, partitions=(1, 1), **SMALL)
    with filled(kafka, workload) as stream, empty(kafka, quick) as quick_stream:
        (big,), (watching,) = stream.monitors, quick_stream.monitors
        watching = {"predictions": watching["predictions"] | {"features": {}}, "window": "1s", "grace": "1s"}
        others = [watching | {"name": f"live-{number}"} for number in range(LIVE_MONITORS)]

        def pending(worker):
            return worker.metric("stream_drift_pending_predictions", monitor=big["name"])

        def judged(worker, name):
            return worker.metric("stream_drift_last_window_end_timestamp_seconds", monitor=name)

        with Service(stream, others, flush="1s") as service:
            workers = [service.start(), service.start()]
            service.follow(lambda: service.finished() and any(map(pending, workers)))
            heir, leaver = sorted(workers, key=pending)
            expect("pending predictions", pending(leaver), workload.rows)
            with quick_stream.live(LIVE_RATE):
                service.follow(lambda: all(judged(heir, m["name"]) or judged(leaver, m["name"]) for m in others))
                kept = next(monitor["name"] for monitor in others if judged(heir, monitor["name"]))
                calm = time.time()
                service.follow(lambda: time.time() > calm + 10)
                began, cpu = time.time(), heir.cpu
                service.workers.remove(leaver)
                leaver.process.terminate()
                service.follow(lambda: pending(heir) == workload.rows)
                ended, cpu = time.time(), heir.cpu - cpu
                service.follow(lambda: time.time() > ended + 3)
            scores = np.array([stamp / 1000 for (name, _), stamp in service.scored_at.items() if name == kept])
            heading(f"Takeover of {workload.rows:,} pending predictions", "")
            row("From the owner's SIGTERM until the monitor is restored", f"{ended - began:.1f} s")
            row("The new owner's CPU in that time, and its peak memory", f"{cpu:.1f} s, {heir.memory():,.0f} MB")
            for title, start, end in ("before", calm, began), ("meanwhile", began, ended):
                inside = scores[(start < scores) & (scores < end)]
                wait = np.diff([start, *inside, end]).max()
                row(f"Its live monitor {title}: windows scored, and the longest wait", f"{len(inside)}, {wait:.1f} s")


def main():
    cases = {case.__name__: case for case in (soak, ahead, takeover)}
    chosen = options(__doc__, 25_000_000, cases).parse_args()
    with cluster() as kafka:
        for name in chosen.only:
            cases[name](kafka, chosen.rows)


if __name__ == "__main__":
    main()

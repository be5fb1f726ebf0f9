"""The `stream-drift` command."""

import argparse
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from stream_drift.errors import StreamDriftError

COMMANDS = {
    "demo": "watch simulated traffic drift, with no broker to set up",
    "init": "write a config from a sample of a topic or file",
    "check": "test a config against the cluster and its data",
    "backtest": "run the monitors over files",
    "run": "join the consumer group and monitor",
    "tail": "read alerts in a terminal",
    "route": "forward alerts to Alertmanager, PagerDuty, Slack or a webhook",
    "reference": "give a live monitor history, or accept a change as normal",
    "silence": "mute a feature for a while",
    "retire": "end a monitor and resolve its alerts",
}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if argv is None else argv)
    # The matrices here are small: thread pools would only burn CPU while they wait.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Arrow's own allocator would keep a second store of freed memory, beside NumPy's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Batches of messages would set off the cycle collector all the time, and they hold no cycles.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a name that the terminal lacks
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stream_drift").setLevel(logging.INFO)
    parser = argparse.ArgumentParser(prog="stream-drift", description="Drift monitoring for models on Kafka.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if words[:1] == [name]:
            module = importlib.import_module(f"stream_drift.commands.{name}")
            module.arguments(command)
            command.set_defaults(execute=module.execute)
    options = parser.parse_args(words)
    if options.version:
        print(f"stream-drift {importlib.import_module('importlib.metadata').version('stream-drift')}")
        sys.exit(0)
    if "execute" not in options:
        parser.error("name a command; `stream-drift demo` is a good first one")
    try:
        sys.exit(options.execute(options))
    except StreamDriftError as error:
        sys.exit(f"stream-drift: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        sys.exit(141)

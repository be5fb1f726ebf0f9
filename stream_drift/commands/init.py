from __future__ import annotations

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_drift.errors import ConfigError

if TYPE_CHECKING:
    from stream_drift.config import Config, Role
    from stream_drift.setup.sample import Sample

_HEADING = """\
# Written by `stream-drift init` from a sample. The fields and their kinds are guesses: read them through.
# docs/configuration.md lists every setting.
"""


def arguments(parser: ArgumentParser) -> None:
    predictions = parser.add_mutually_exclusive_group(required=True)
    predictions.add_argument("--topic", metavar="TOPIC", help="the topic of predictions")
    predictions.add_argument("--predictions", "--file", type=Path, metavar="FILE", help="JSON Lines, CSV or Parquet")
    for role, content in (("outcomes", "the labels"), ("features", "the features, if they are logged apart")):
        group = parser.add_mutually_exclusive_group()
        group.add_argument(f"--{role}-topic", metavar="TOPIC", help=f"a topic with {content}")
        group.add_argument(f"--{role}", type=Path, metavar="FILE", help=f"a file with {content}")
    parser.add_argument("--bootstrap-servers", "-b", metavar="HOST:PORT", help="the cluster (default: localhost:9092)")
    parser.add_argument("-X", action="append", default=[], metavar="NAME=VALUE", help="a librdkafka setting")
    parser.add_argument("--kafka-config", type=Path, metavar="FILE", help="librdkafka settings, one on each line")
    parser.add_argument("--schema-registry", metavar="URL", help="for Avro and Protobuf")
    parser.add_argument("--group", default="stream-drift", metavar="NAME", help="the config's `name`")
    parser.add_argument("--monitor", "-m", metavar="NAME", help="the monitor's name (default: the topic's or file's)")
    parser.add_argument("--timezone", default="UTC", metavar="ZONE", help="such as Europe/Paris (default: UTC)")
    parser.add_argument("--time-format", default="", metavar="PATTERN", help="for times that are not ISO 8601 or epoch")
    parser.add_argument(
        "--config",
        "--output",
        "-c",
        "-o",
        type=Path,
        default=Path("stream-drift.yaml"),
        metavar="FILE",
        help="where to write, or - to print (default: stream-drift.yaml)",
    )
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def execute(options: Namespace) -> int:
    from stream_drift.config import parse_config
    from stream_drift.config.registry_url import registry_settings
    from stream_drift.setup.connection import read_settings, without_secrets
    from stream_drift.setup.drafting import draft_monitors, name_from
    from stream_drift.setup.sample import Request
    from stream_drift.setup.yaml_text import Noted, Unused, lines_of

    _require_room(options)
    kafka = {"bootstrap.servers": "localhost:9092"} | read_settings(options.X, options.kafka_config)
    kafka["bootstrap.servers"] = options.bootstrap_servers or kafka["bootstrap.servers"]
    registry = registry_settings(options.schema_registry, "--schema-registry") if options.schema_registry else {}
    name = options.monitor or name_from(options.topic or options.predictions.name.partition(".")[0])
    stand_in = {"name": name, "timezone": options.timezone, "task": "binary", "predictions": {"topic": "any"}}
    access = {"name": options.group, "kafka": kafka, "schema_registry": registry or None, "monitors": [stand_in]}
    config = parse_config(access, "The arguments")
    with ExitStack() as stack:
        samples = _samples(options, config, stack)
        monitors = draft_monitors(Request(samples, name, options.timezone, options.time_format, config.schema_registry))
    for monitor in monitors:
        if isinstance(monitor["reference"], Noted):  # a config's paths start from its own folder
            monitor["reference"].value["file"] = os.path.relpath(options.predictions, options.config.parent)

    kafka, to_export = without_secrets(kafka, "KAFKA")
    settings: dict[str, Any] = {"name": Noted(options.group, "the consumer group, and the start of internal topics")}
    settings["kafka"] = Noted(kafka, "librdkafka settings")
    if registry:
        settings["schema_registry"], more = without_secrets(registry, "SCHEMA_REGISTRY")
        to_export += more
    settings["start"] = Noted("earliest", "learn from what the topics hold; or latest")
    settings["monitors"] = monitors
    settings["routes"] = Unused([{"type": "alertmanager", "urls": ["http://localhost:9093"]}], "for `route`")
    text = _HEADING + "".join(f"{line}\n" for line in lines_of(settings))
    if str(options.config) == "-":
        sys.stdout.buffer.write(text.encode())
    else:
        _write(options, text)
        _summarise(options, monitors)
    if to_export:
        print(f"The config holds no secrets. Export {', '.join(to_export)} before you use it.", file=sys.stderr)
    return 0


def _require_room(options: Namespace) -> None:
    if str(options.config) == "-" or not options.config.exists():
        return
    inputs = filter(None, (options.predictions, options.outcomes, options.features, options.kafka_config))
    if options.config.resolve() in map(Path.resolve, inputs):
        raise ConfigError(f"{options.config} is an input. Choose another name with --config.")
    if not options.force:
        raise ConfigError(f"{options.config} exists. Choose another name with --config, or replace it with --force.")


def _samples(options: Namespace, config: Config, stack: ExitStack) -> dict[Role, Sample]:
    sources: dict[Role, str | Path | None] = {
        "predictions": options.topic or options.predictions,
        "features": options.features_topic or options.features,
        "outcomes": options.outcomes_topic or options.outcomes,
    }
    samples: dict[Role, Sample] = {}
    if topics := {role: source for role, source in sources.items() if isinstance(source, str)}:
        from stream_drift.kafka.clients import connect
        from stream_drift.setup.topic_sample import TopicSample, sampling_consumer

        admin, consumer = connect(config), stack.enter_context(closing(sampling_consumer(config)))
        samples |= {role: TopicSample(admin, consumer, name, config.schema_registry) for role, name in topics.items()}
    if files := {role: source for role, source in sources.items() if isinstance(source, Path)}:
        from stream_drift.setup.file_sample import FileSample

        samples |= {role: FileSample(path) for role, path in files.items()}
    return {role: samples[role] for role in sources if role in samples}


def _write(options: Namespace, text: str) -> None:
    try:
        with options.config.open("w" if options.force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"Cannot write {options.config}: {error.strerror}. Choose another place.") from None


def _summarise(options: Namespace, monitors: list[dict[str, Any]]) -> None:
    from stream_drift.setup.yaml_text import in_force

    print(f"Wrote {options.config}.")
    for monitor in in_force(monitors):
        count, outcomes = len(monitor["predictions"]["features"]), monitor.get("outcomes")
        labels = f"outcomes within {outcomes['horizon']}" if outcomes else "no outcomes"
        task = monitor.get("task", "no prediction")
        print(
            f"  {monitor['name']}: {task}, {count} feature{'s' * (count != 1)}, {monitor['window']} windows, {labels}"
        )
    command = ["stream-drift", "check", "--config", options.config]
    if options.predictions and "reference" not in in_force(monitors[0]):
        files = {role: path for role in ("predictions", "features", "outcomes") if (path := getattr(options, role))}
        command[1] = "backtest"
        command += [word for role, path in files.items() for word in (f"--{role}", path)]
    print(f"Read it through, then run: {shlex.join(map(str, command))}")

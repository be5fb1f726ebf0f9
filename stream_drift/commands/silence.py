from argparse import ArgumentParser, Namespace

from stream_drift.commands.options import add_config, add_monitor
from stream_drift.timeline import Duration


def arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_monitor(parser)
    parser.add_argument("--feature", required=True, metavar="NAME", help="a feature, a segment field or `prediction`")
    parser.add_argument("--for", dest="length", required=True, type=duration, help="such as 8h; 0 ends a silence")


def duration(text: str) -> Duration:
    return Duration.parse(text)  # argparse names the type after this function


def execute(options: Namespace) -> int:
    from stream_drift.blocks import Silence
    from stream_drift.config import load_config
    from stream_drift.kafka.operating import send_command
    from stream_drift.timeline import now

    config = load_config(options.config, unused=("routes",))
    monitor = config.monitor(options.monitor)
    feature = monitor.known(options.feature)
    send_command(config, Silence(monitor=monitor.name, feature=feature, duration=int(options.length), sent_at=now()))
    effect = f"will not page for {options.length}" if options.length else "may page again"
    print(f"{feature} of {monitor.name} {effect}.")
    return 0

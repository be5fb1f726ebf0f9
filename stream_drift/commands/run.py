from argparse import ArgumentParser, Namespace

from stream_drift.commands.options import add_config, exit_soon_after_a_signal, stop_on_signals
from stream_drift.commands.tuning import tune_process

_STOP_SECONDS = 8  # Docker kills after 10


def arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--http", metavar="HOST:PORT", help="serve here instead of at the config's `http`")


def execute(options: Namespace) -> int:
    stop = stop_on_signals()
    exit_soon_after_a_signal(_STOP_SECONDS)

    from stream_drift.config import load_config
    from stream_drift.kafka.worker import Worker

    config = load_config(options.config, unused=("routes",))
    config.http = options.http or config.http
    tune_process()
    Worker(config, stop).run()
    return 0

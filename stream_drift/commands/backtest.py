from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from stream_drift.commands.options import add_config, add_files, add_monitor, create_output, files_of
from stream_drift.commands.tuning import tune_process


def arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_files(parser)
    add_monitor(parser)
    parser.add_argument("--json", action="store_true", help="print alert events, one a line, and nothing else")
    parser.add_argument("--scores", type=Path, metavar="FILE", help="write score events, one a line")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")


def execute(options: Namespace) -> int:
    from rich.console import Console

    from stream_drift.backtesting import Backtest, chosen_monitors
    from stream_drift.config import load_config
    from stream_drift.events import AlertEvent, encode_event
    from stream_drift.recap import Recap, progress_bar
    from stream_drift.terminal import show_alert

    config, inputs = load_config(options.config, unused=("kafka", "routes")), files_of(options)
    monitors = chosen_monitors(config, options.monitor, inputs)
    read = [options.config, *filter(None, [*inputs.values(), *(monitor.reference.file for monitor in monitors)])]
    console, kept = Console(stderr=options.json), []
    with ExitStack() as stack:
        scores, report = (
            stack.enter_context(create_output(p, read)) if p else None for p in (options.scores, options.report)
        )
        tune_process()
        for monitor in monitors:
            with progress_bar(console) as on_progress:
                backtest, recap = Backtest(config, monitor, inputs, on_progress), Recap()
                for event in backtest.events():
                    recap.add(event)
                    if report:
                        kept.append(event)
                    if not isinstance(event, AlertEvent):
                        if scores:
                            scores.write(encode_event(event) + b"\n")
                    elif options.json:
                        sys.stdout.buffer.write(encode_event(event) + b"\n")
                    else:
                        show_alert(console, event)
            recap.show(console, backtest)
        if report:
            from stream_drift.report import render_report

            report.write(render_report(kept, f"Backtest of {options.predictions.name}").encode())
    return 0

"""Tests what `run` needs of this machine."""

import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from stream_drift.config import Config
from stream_drift.config.service import host_and_port
from stream_drift.setup.verdicts import Verdict


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, round(count / 1e6))} MB"


def check_host(config: Config, disk_bytes: float) -> Iterator[Verdict]:
    folder = Path(config.state_dir).expanduser().absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        yield Verdict("fail", f"`state_dir` {config.state_dir} cannot be written.", "Choose a writable folder.")
    elif (free := shutil.disk_usage(existing).free) < 2 * disk_bytes:
        yield Verdict(
            "warn",
            f"`state_dir` has {size(free)} free, and one worker with every monitor would keep {size(disk_bytes)}.",
            "Give it twice that, or lower `outcomes.max_pending` to join a sample.",
        )
    else:
        yield Verdict("ok", f"`state_dir` can be written, and has {size(free)} free.")

    host, port = host_and_port(config.http)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        remedy = "Unless a worker is running there already, change `http`."
        yield Verdict("warn", f"A new worker could not listen on {config.http}: {error}.", remedy)

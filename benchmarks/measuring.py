"""What a process costs, the peers' environments, and the options and tables that the benchmarks share."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
NO_TELEMETRY = {"WHYLOGS_NO_ANALYTICS": "1", "DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
LOOP = ["confluent-kafka", "msgspec", "orjson"]
PEERS = {
    "datasketches": ["datasketches==5.2.0", *LOOP],
    "whylogs": ["whylogs==1.6.4", "numpy<2", "pandas<2.3", *LOOP],
    "quix": ["quixstreams==3.28.1", "datasketches==5.2.0", "msgspec"],
    "evidently": ["evidently==0.7.23", "pandas<3", "pyarrow"],
    "nannyml": ["nannyml==0.13.1", "numpy<2", "pandas<2.3", "pyarrow<20", "statsmodels"],
}
MODULES = {  # in benchmarks/peers
    **dict.fromkeys(("consume", "poll", "untuned"), "reading"),
    **dict.fromkeys(("parser", "deserializer"), "schemas"),
    **dict.fromkeys(("datasketches", "whylogs"), "sketching"),
    **dict.fromkeys(("evidently", "nannyml", "api"), "tables"),
    "quix": "quix",
}
# A child's peak memory starts at its parent's, so a small process goes between.
METER = """
import resource, subprocess, sys, time
began = time.monotonic()
code = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.monotonic() - began, used.ru_maxrss / 1024)
sys.exit(code)
"""
# Otherwise, in an environment that uv built, every process would compile each library that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Cost(NamedTuple):
    """Seconds of user and system time in all threads, seconds on the clock, and peak resident MB."""

    cpu: float
    wall: float
    memory: float


def median(runs):
    """Field by field."""
    return type(runs[0])(*map(statistics.median, zip(*runs, strict=True)))


def measure(*command):
    """Run a command to its end. Returns its cost, start-up included, and the lines that it printed."""
    words = [sys.executable, "-S", "-c", METER, *map(str, command)]
    done = subprocess.run(words, cwd=ROOT, env=os.environ | NO_TELEMETRY, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words[4:])[:200]} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    *lines, figures = done.stdout.splitlines()
    return Cost(*map(float, figures.split())), lines


def peer_python(name):
    """The Python of a peer's own environment, which the first call builds in the user's cache. Others use ours."""
    if name not in PEERS:
        return sys.executable
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-drift" / "peers" / name
    python, built, uv = folder / "bin" / "python", folder / "built", [sys.executable, "-m", "uv", "--quiet"]
    if not built.exists() or built.read_text() != str(PEERS[name]):
        print(f"Installing {name}", file=sys.stderr)
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", python, *PEERS[name]], check=True)
        built.write_text(str(PEERS[name]))
    return python


def measure_peer(name, job):
    """The cost of a peer, and the counts that it prints last."""
    cost, lines = measure(peer_python(name), "-m", f"benchmarks.peers.{MODULES[name]}", name, json.dumps(job))
    return cost, json.loads(lines[-1])


def expect(what, found, wanted):
    """A figure for work that was not all done would mislead."""
    if found != wanted:
        sys.exit(f"Wrong result: {what} came to {found:,.0f}, not {wanted:,}.")


def options(description, rows, choices):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if rows:
        parser.add_argument("--rows", type=int, default=rows, help=f"predictions (default {rows:,})")
    parser.add_argument("--only", nargs="+", choices=list(choices), default=list(choices))
    return parser


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))

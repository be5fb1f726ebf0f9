"""The config file: its types, its rules and how it is read."""

from stream_drift.config.loading import config_from, load_config, parse_config
from stream_drift.config.monitor import PREDICTION, Const, Feature, Monitor, Outcomes, Predictions, Role, Source
from stream_drift.config.service import Config

__all__ = [
    "PREDICTION",
    "Config",
    "Const",
    "Feature",
    "Monitor",
    "Outcomes",
    "Predictions",
    "Role",
    "Source",
    "config_from",
    "load_config",
    "parse_config",
]

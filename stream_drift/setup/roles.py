"""Guesses which column plays which part, from its name and its values."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_drift import limits
from stream_drift.config.monitor import Kind
from stream_drift.decode.metadata import ENVELOPE, INDEX, KEY
from stream_drift.setup.profile import Column, columns_of, words_of
from stream_drift.setup.sample import thinned


def _set(words: str) -> set[str]:
    return set(words.split())


_ID = _set("id ids uuid guid key ref sku")
_EVENT = _set("prediction inference request req transaction txn event impression payment order correlation")
_EVENT_TIME = _set("ts time timestamp datetime event predicted prediction scored served request inference")
_SCORE = _set("score scores probability probabilities proba probas prob probs propensity p pctr ctr")
_OUTPUT = _set("prediction predictions predicted pred preds yhat hat output outputs forecast estimate")
_LABEL = _set("label labels target actual actuals truth outcome true observed")
_INPUTS = _set("features feature inputs input instances")
_POSTCODE = _set("zip zipcode postcode postal plz")
_CODE = _ID | _POSTCODE | _set("code mcc type category cat class status region country channel segment kind")
_PERSONAL = _set("email mail phone mobile ssn iban pan password token secret address ip surname username")
_PLUMBING = _set("latency offset partition trace span unnamed hostname host pod")
_CALENDAR = _set("year month week quarter season")
_FEW_CLASSES = 20


class Output(NamedTuple):
    """The model's output: its path, the columns that it takes up, and the classes of a list or map of scores."""

    path: str
    column: Column
    parts: Sequence[Column] = ()
    classes: Sequence[str | int] = ()


def is_id(column: Column) -> bool:
    return bool(column.words) and column.words[-1] in _ID and not column.is_list


def is_label(column: Column) -> bool:
    named = column.words == ["y"] or not _LABEL.isdisjoint(column.words[:1] + column.words[-1:])
    return named and column.is_content and not (is_id(column) or column.is_time or _OUTPUT & {*column.words})


def is_input(column: Column) -> bool:
    """Whether it is inside a member such as `features`."""
    return any(part.lower() in _INPUTS for part in column.path.split(".")[:-1])


def has_several_instances(columns: Sequence[Column]) -> bool:
    """Whether some record gave more than one document, as a KServe batch does."""
    return any(column.path == INDEX and column.numbers.any() for column in columns)


def id_candidates(columns: Sequence[Column]) -> list[Column]:
    """The columns that could tell records apart, likeliest first."""

    def rank(column: Column) -> tuple[bool, ...]:
        return is_id(column), column.is_content, column.words == ["id"] or not _EVENT.isdisjoint(column.words)

    several = has_several_instances(columns)
    unique = [
        column
        for column in columns
        if (column.is_unique or (several and not column.is_content and is_id(column)))
        and not (column.of_item or column.is_time or is_input(column))
        and (is_id(column) or not column.is_numeric)
    ]
    return sorted(unique, key=rank, reverse=True)


def item_id(columns: Sequence[Column]) -> Column | None:
    ids = [column for column in columns if column.of_item and not is_input(column)]
    return next(filter(is_id, ids), None) or next((c for c in ids if c.words[-1:] in (["item"], ["items"])), None)


def could_refer(column: Column) -> bool:
    """Whether it could hold another source's ids. They may repeat, as with several purchases for one prediction."""
    is_varied_text = not column.is_numeric and len(column.counts) > min(_FEW_CLASSES, column.rows / 2)
    return not column.is_time and (is_id(column) or is_varied_text or (column.is_whole and column.is_unique))


def counterpart(column: Column, others: Sequence[Column]) -> tuple[bool, Column | None]:
    """The column of another source that holds the same ids, and whether shared values prove it."""
    values, ours = column.counts.keys() | column.unsampled, _stems(column.path.removesuffix(f".{INDEX}"))
    ours |= {"position", "rank"} if column.path == INDEX else set()

    def likeness(other: Column) -> tuple[float, float]:
        shared = len(other.counts.keys() & values) / max(1, min(len(other.counts), len(values))) * could_refer(other)
        theirs = _stems(other.path)
        by_name = len(ours & theirs) / len(ours | theirs | {"id"}) + (column.words == other.words)
        if could_refer(other) and not column.of_item and column.path != INDEX:
            by_name += 2 if "prediction" in theirs else 0.5 * bool(theirs & _EVENT)
        return (shared > 0.02) + round(shared, 1), by_name and by_name + other.is_content / 100

    best = max((other for other in others if other.counts and not other.is_time), key=likeness, default=None)
    return (likeness(best)[0] > 0, best) if best and any(likeness(best)) else (False, None)


def _stems(path: str) -> set[str]:
    return {word.removesuffix("s") for word in words_of(path)}


def event_time(columns: Sequence[Column], ordered: bool, is_change: bool) -> Column | None:
    """On an `ordered` source, a time that is neither named nor ordered as an event's, such as a birthday, is none."""

    def rises(column: Column) -> bool:
        return len(column.times) > 1 and bool(np.mean(np.diff(column.times) >= 0) > 0.75)

    def rank(column: Column) -> tuple[bool, ...]:
        # A row's own creation time stays the same when an update corrects its label.
        of_change = is_change and column.path in (f"{ENVELOPE}.source.ts_ms", f"{ENVELOPE}.ts_ms")
        return of_change, column.is_content, {*column.words} <= _EVENT_TIME | {"at", "ms"}, rises(column)

    times = [column for column in columns if column.is_time and not (column.of_item or is_input(column))]
    best = max(times, key=rank, default=None)
    return best if best and (not ordered or rank(best)[0] or any(rank(best)[2:])) else None


def _output_rank(path: str) -> int:
    """0 for a name that is not an output's. `score` alone beats `credit_score`, which may well be an input."""
    parts = [words_of(part) for part in path.removesuffix(f".{INDEX}").split(".")]
    words = {*parts[-1]}
    if any(" ".join(part) in _INPUTS for part in parts[:-1]) or words & (_ID | _PLUMBING | {"version"}):
        return 0
    if words & _OUTPUT or (words and words <= _SCORE | {"model", "y"}):
        return 3
    if len(parts) > 1 and _OUTPUT & {*parts[-2]}:
        return 3 if words & _SCORE else 2
    return 2 if words & (_SCORE - {"score", "scores", "ctr"}) else int(bool(words & _SCORE))


def _sum_to_one(parts: Sequence[Column]) -> bool:
    if not 2 <= len(parts) <= limits.CLASSES or len({len(part.numbers) for part in parts}) > 1:
        return False
    totals = sum(part.numbers for part in parts)
    return bool(len(parts[0].numbers)) and bool(np.mean(np.abs(totals - 1) < 0.02) > 0.9)


def model_output(columns: Sequence[Column]) -> Output | None:
    """A score tells more than the class that was chosen from it, so it comes first."""
    outputs, members = [], defaultdict(list)
    for column in filter(lambda column: column.is_content and not column.is_time, columns):
        members[column.path.rpartition(".")[0]].append(column)
        if column.width and _sum_to_one(parts := column.positions()):
            if column.width == 2:
                outputs.append((_output_rank(column.path), Output(parts[1].path, parts[1], [column])))
            else:
                outputs.append((_output_rank(column.path), Output(column.path, column, (), range(column.width))))
        elif column.width == 1:
            outputs.append((_output_rank(column.path), Output(column.path, column.positions()[0], [column])))
        elif column.counts and (column.is_numeric or len(column.counts) <= limits.CLASSES):
            outputs.append((_output_rank(column.path), Output(column.path, column)))
    for parent, parts in members.items():
        if parent and _sum_to_one(parts):
            outputs.insert(0, (_output_rank(parent), Output(parent, parts[0], parts, [part.name for part in parts])))

    def rank(entry: tuple[int, Output]) -> tuple[int, ...]:
        output = entry[1]
        is_score = bool(output.classes) or task_of(output, None) == "binary"
        return min(entry[0], 2), bool(output.classes), is_score and not output.column.is_zero_or_one, entry[0]

    # With so vague a name as `credit_score`, only a value from 0 to 1 is believed.
    likely = [entry for entry in outputs if entry[0] > 1 or (entry[0] and task_of(entry[1], None) == "binary")]
    return max(likely, key=rank)[1] if likely else None


def task_of(output: Output, label: Column | None) -> str:
    column = output.column
    if output.classes or not (column.is_numeric or column.is_flag):
        return "multiclass"
    if column.is_flag or (column.numbers.min() >= 0 and column.numbers.max() <= 1):
        return "regression" if label and label.is_numeric and len(label.counts) > 2 else "binary"
    named_so = not {"class", "label", "category"}.isdisjoint(column.words)
    few = column.is_whole and len(column.counts) <= _FEW_CLASSES and column.rows >= 5 * len(column.counts)
    return "multiclass" if few and (named_so or not label or label.is_whole) else "regression"


def item_list(columns: Sequence[Column], for_outcomes: bool) -> Column | None:
    """The list that holds a prediction, or a label, for each item."""
    output = None if for_outcomes else model_output(columns)
    for column in columns:
        if column.is_list and column.is_content and not (output and column in (output.column, *output.parts)):
            inner = columns_of(thinned(column.items), column.path)
            if any(map(is_label, inner)) if for_outcomes else model_output(inner) and not _is_sure(output):
                return column
    return None


def _is_sure(output: Output | None) -> bool:
    return output is not None and _output_rank(output.path) > 2


def model_name(columns: Sequence[Column]) -> Column | None:
    names = (["model"], ["model", "name"], ["model", "id"], ["inferenceservicename"])
    named = (c for c in columns if c.words in names or words_of(c.path) in names)
    return next((column for column in named if not is_input(column) and 0 < len(column.counts) <= _FEW_CLASSES), None)


def model_version(columns: Sequence[Column]) -> Column | None:
    versions = (["version"], ["model", "version"], ["header", "model", "version"])
    return next((c for c in columns if c.counts and (words_of(c.path) in versions or c.words == versions[1])), None)


def feature_kind(column: Column) -> Kind:
    is_code = column.is_whole and ((column.words[-1:] and column.words[-1] in _CODE) or _POSTCODE & {*column.words})
    return "numeric" if column.is_numeric and not is_code else "categorical"


def _is_personal(column: Column) -> bool:
    """By its name, unless it has few values, as `has_email` does, or fractions, as `distance_to_address` does."""
    named_so = _PERSONAL & {*column.words[-1:]} or {"name"} < {*column.words} & _set("name first last full")
    varied = len(column.counts) > min(_FEW_CLASSES, column.rows / 2)
    return bool(named_so) and varied and (column.is_whole or not column.is_numeric)


def why_not_a_feature(column: Column) -> str | None:
    words, many = {*column.words}, len(column.values) >= 50
    if not column.values:
        return "it has no value in the sample"
    if column.is_list:
        return "a list"
    if column.is_time:
        return "a time, which always drifts"
    if not is_input(column):
        if is_label(column):
            return "it looks like a label"
        if _output_rank(column.path) > 1:
            return "it looks like another output"
        if words & _PLUMBING or column.name.startswith("__") or column.name in ("index", KEY):
            return "it does not look like an input"
    if _is_personal(column):
        return "it may identify a person"
    if feature_kind(column) == "categorical":
        if many and len(column.counts) > (0.5 if is_id(column) else 0.8) * len(column.values) and not words & _POSTCODE:
            return "most of its values occur once"
    elif many and column.is_whole and (np.diff(column.numbers) > 0).all():
        return "a counter, which always drifts"
    return None


def follows_the_calendar(column: Column) -> bool:
    return len(column.words) == 1 and column.words[0] in _CALENDAR

"""The file's fields and their types, which msgspec checks while it parses."""

import json
import struct
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from boostkit.runtime.array_types import Floats
from boostkit.runtime.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from boostkit.trees.packed_tree import LINEAR

FORMAT, VERSION = "boostkit", 3

# JSON has no way to write these three as numbers.
Number = float | Literal["inf", "-inf", "nan"]
Index = Annotated[int, Meta(ge=0, lt=2**31)]
Count = Annotated[int, Meta(ge=1, lt=2**31)]
Weight = Annotated[float, Meta(ge=0)]


class FileHeader(Struct):
    """All that every version of the format has in common."""

    format: Any = None
    version: Any = None


class Section(Struct, forbid_unknown_fields=True):
    """A misspelled field is an error, and never a default."""


class Learner(Section):
    name: str
    options: dict[str, Any]


class Classes(Section):
    dtype: str
    labels: Annotated[list[Any], Meta(min_length=2, max_length=MAX_CLASSES)]
    weights: list[Annotated[float, Meta(gt=0, le=1e100)]] | None
    # Format 1 lacks this, and is otherwise the same.
    weightless: list[Any] = []
    # Formats 1 and 2 lack this.
    multi_label: bool = False


class Columns(Section):
    count: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)]
    names: list[str] | None
    categories: dict[Index, Annotated[list[Any], Meta(max_length=MAX_CATEGORIES)]]
    temporal: dict[Index, Literal["datetime", "duration", "time"]]
    # Formats 1 and 2 lack these.
    ordered: list[Index] = []
    other_is_missing: bool = False
    exact_match: list[Index] = []
    low_cardinality: list[Index] = []
    ignored: dict[Index, Literal["ids", "mostly_ids", "constant", "missing"]] = {}
    high_coverage: list[Index] = []


class HistorySection(Section):
    error: list[Number]
    z: list[Number]
    bound: list[Number] | None
    train_error: list[Number]
    eval_error: list[Number] | None
    eval_loss: list[Number] | None
    metrics: dict[str, list[Number]] = {}


class CalibrationSection(Section):
    rounds: Annotated[list[Count], Meta(min_length=1)]
    scales: list[Annotated[float, Meta(gt=0)]]
    offsets: list[Annotated[float, Meta(ge=-1e6, le=1e6)]]


class Trees(Section):
    """Flat lists over all trees, so that loading needs no Python loop over rounds."""

    n_nodes: list[Count]
    column: list[Annotated[int, Meta(ge=LINEAR, lt=MAX_COLUMNS)]]
    cover: list[Weight]
    left: list[Index]
    threshold: list[Number]
    missing_left: list[bool]
    values: list[float]
    subset_splits: list[Index]
    subset_sizes: list[Index]
    subset_codes: list[Index]
    n_terms: list[Index]
    term_columns: list[Index]
    term_coefficients: list[Number]
    term_centres: list[Number]
    # Formats 1 and 2 lack this.
    subset_default_left: list[bool] = []
    # Null in formats 1 and 2, where each linear split has its own terms.
    projections: list[Index] | None = None


class Part(Section):
    """The hypotheses of a blend that have one form: trees, or the params of `learner`."""

    learner: Learner | None
    trees: Trees | None
    params: list[Any] | None
    offsets: list[float]


class CandidateSection(Section):
    name: str
    loss: Number
    weight: Weight
    n_rounds: Index


class Document(Section):
    format: str
    version: int
    algorithm: str
    learner: Learner
    learning_rate: float
    loss: str | None
    stop_reason: Literal[
        "n_rounds", "perfect", "no_edge", "early_stopping", "callback", "time_limit"
    ]
    classes: Classes | None
    baseline: float
    columns: Columns
    alphas: list[Weight]
    history: HistorySection
    trees: Trees | None
    params: list[Any] | None
    # Formats 1 and 2 lack these.
    calibrate: bool | None = None
    calibration: CalibrationSection | None = None
    has_sample_weight: bool = False
    subsample: float | str = 1.0
    validation_split: (
        tuple[Annotated[float, msgspec.Meta(gt=0, lt=1)], Annotated[int, msgspec.Meta(ge=0)]] | None
    ) = None
    n_averaged: Annotated[int, msgspec.Meta(ge=1)] = 1
    candidates: list[CandidateSection] = []
    column_scales: list[Weight] = []
    offsets: list[float] = []
    parts: list[Part] = []
    part_indices: list[Index] = []
    fold_indices: tuple[Annotated[int, msgspec.Meta(ge=-1)], ...] = ()


def encode(document: Document) -> bytes:
    try:
        return msgspec.json.encode(document) + b"\n"
    except UnicodeEncodeError as error:
        # Labels, categories, column names and option values were checked under their own names.
        require_utf8(error.object, "the learner")
        raise


def require_utf8(text: str, description: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(
            f"cannot save {description}: {text!r:.80} has a lone surrogate, which UTF-8 cannot "
            "encode; decode the text with its correct encoding, or pickle the model"
        ) from None


def decode(data: bytes) -> Document:
    try:
        document = msgspec.json.decode(data, type=Document)
    except msgspec.DecodeError, UnicodeDecodeError:
        # The file has another encoding or is invalid. Its header gives the most useful error.
        document = msgspec.json.decode(_read_validated_text(data), type=Document)
    _validate_header(document)
    if document.version < 3:
        # These formats list the categories that go left, and read any other value as missing.
        document.columns.other_is_missing = True
        if (trees := document.trees) and not trees.subset_default_left:
            trees.subset_default_left = [False] * len(trees.subset_splits)
    return document


def _read_validated_text(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
        header = msgspec.json.decode(text, type=FileHeader)
    except msgspec.ValidationError:
        header = FileHeader()
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"the file is truncated, or is not JSON ({error})") from None
    _validate_header(header)
    return text


def _validate_header(header: FileHeader | Document) -> None:
    require(header.format == FORMAT, "it is not a boostkit model")
    version = header.version
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"its format, version {version}, is newer than this boostkit reads ({VERSION}); "
            "upgrade boostkit"
        )
    require(version in range(1, VERSION + 1), f"its format version, {version!r}, is unknown")


def to_numbers(floats: Floats) -> list[Number]:
    is_nonfinite = ~np.isfinite(floats)
    numbers = floats.astype(object)
    numbers[is_nonfinite] = floats[is_nonfinite].astype(str)
    return numbers.tolist()


def to_array_of_length(name: str, entries: list[Any], length: Any, dtype: type = np.float64) -> Any:
    """Convert the list `name` to an array, and raise ValueError unless it has `length` entries."""
    require(len(entries) == length, f"{name} has {len(entries)} entries, but needs {length}")
    array: Any = np.empty(len(entries), dtype)
    try:
        # `struct` converts a list several times faster than NumPy.
        struct.Struct(f"{len(entries)}{array.dtype.char}").pack_into(array, 0, *entries)
    except struct.error:
        array[:] = entries  # Only NumPy parses "inf" and "nan".
    return array


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)

"""The passes before binning: labels, schema and quantiles. Only summaries reach the client."""

from collections.abc import Callable
from typing import Any

import dask
from distributed import Client

from boostkit.dask.driver import compute_tasks
from boostkit.dask.label_statistics import (
    LabelStatistics,
    compute_partition_statistics,
    merge_label_statistics,
    select_weighted_rows,
)
from boostkit.dask.partition_reader import PartitionReader
from boostkit.dask.partitions import DelayedPartition, create_delayed_constant
from boostkit.dask.quantile_sketch import (
    QuantileSketch,
    compute_thresholds,
    merge_sketches,
    sketch_partition,
)
from boostkit.data.schema import Schema
from boostkit.data.targets import validate_targets
from boostkit.data.validation import is_frame
from boostkit.inputs.schema_inference import (
    PartitionStatistics,
    infer_schema,
    read_columns,
    summarize_partition,
)
from boostkit.inputs.sources import open_source

_MERGE_FAN_IN = 8


def _create_task(function: Callable[..., Any], *args: Any) -> Any:
    return dask.delayed(function, pure=False)(*args)


def _reduce_tasks(merge: Callable[..., Any], tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        starts = range(0, len(tasks), _MERGE_FAN_IN)
        tasks = [_create_task(merge, *tasks[start : start + _MERGE_FAN_IN]) for start in starts]
    return tasks[0]


def compute_label_statistics(
    client: Client, partitions: list[DelayedPartition], is_regression: bool
) -> LabelStatistics:
    tasks = [
        _create_task(
            compute_partition_statistics, partition.y, partition.sample_weight, is_regression
        )
        for partition in partitions
    ]
    (label_statistics,) = compute_tasks(client, [_reduce_tasks(merge_label_statistics, tasks)])
    if label_statistics is None or label_statistics.n_rows == 0:
        is_weighted = partitions[0].sample_weight is not None
        raise ValueError("X has no rows" + " whose sample_weight is above zero" * is_weighted)
    return label_statistics


def validate_classes(label_statistics: LabelStatistics, known_classes: Any = None) -> Any:
    """Validate the labels as a local fit does, rejecting any outside `known_classes`."""
    if (labels := label_statistics.labels) is None:
        return None
    return validate_targets(
        labels, None, len(labels), regression=False, classes=known_classes
    ).classes


def infer_column_names(empty_partition: Any, categorical: Any) -> Schema:
    """Return a schema of column names only, and validate `categorical` against it."""
    source = open_source(empty_partition)
    if categorical is not None:
        read_columns(source, categorical)
    return Schema(source.shape[1], source.names)


def is_all_numeric(empty_partition: Any) -> bool:
    return not is_frame(empty_partition) or all(
        dtype.kind in "biuf" for dtype in empty_partition.dtypes
    )


def compute_schema(
    client: Client, partitions: list[DelayedPartition], reader: PartitionReader, categorical: Any
) -> Schema:
    constants = create_delayed_constant(reader), create_delayed_constant(categorical)
    tasks = [
        _create_task(_compute_column_statistics, *constants, *partition) for partition in partitions
    ]
    return compute_tasks(client, [_create_task(_infer_global_schema, *tasks)])[0]


def _compute_column_statistics(
    reader: PartitionReader, categorical: Any, X: Any, y: Any, sample_weight: Any
) -> PartitionStatistics | None:
    source = open_source(X)
    row_mask = select_weighted_rows(y, sample_weight, source.shape[0]).row_mask
    if not row_mask.any():
        return None
    targets = reader.create_targets(reader.create_empty_data())._replace(row_mask=row_mask)
    return summarize_partition(source, read_columns(source, categorical), targets)


def _infer_global_schema(*summaries: PartitionStatistics | None) -> Schema:
    return infer_schema([summary for summary in summaries if summary is not None])


def compute_bin_thresholds(
    client: Client, partitions: list[DelayedPartition], reader: PartitionReader, max_bins: int
) -> tuple[dict[int, Any], tuple[int, ...]]:
    """Return the bin thresholds by column, and each partition's fingerprint."""
    delayed_reader = create_delayed_constant(reader)
    tasks = [_create_task(sketch_partition, delayed_reader, *partition) for partition in partitions]
    return compute_tasks(
        client, [_create_task(_finalize_sketch, _reduce_tasks(merge_sketches, tasks), max_bins)]
    )[0]


def _finalize_sketch(
    sketch: QuantileSketch, max_bins: int
) -> tuple[dict[int, Any], tuple[int, ...]]:
    return compute_thresholds(sketch, max_bins), sketch.fingerprints

"""`boostkit.dask.fit`: validate the parameters, preprocess the partitions, and train."""

import contextlib
from dataclasses import replace
from typing import Any

from distributed import Client, get_client

from boostkit.contract.weak_learner import WeakLearner
from boostkit.dask import preprocessing
from boostkit.dask.driver import Driver
from boostkit.dask.partition_reader import PartitionReader
from boostkit.dask.partitions import align_eval_set, align_partitions, create_empty_partition
from boostkit.dask.shard import BinningSpec
from boostkit.dask.training import Schedule
from boostkit.data.targets import has_non_unit_weights
from boostkit.learners.builtin import TreeSettings
from boostkit.learners.registry import get_algorithm
from boostkit.model.category_recoding import prune_categories
from boostkit.model.model import Model
from boostkit.model.parameters import TrainingParameters, validate_calibrate, validate_parameters
from boostkit.runtime.limits import MAX_BINS
from boostkit.runtime.thread_pool import resolve_thread_count
from boostkit.training.fit import warn_if_empty
from boostkit.training.options import prefix_eval_set_errors, validate_eval_set, validate_schedule
from boostkit.training.progress import ProgressBar
from boostkit.training.trainer import create_empty_model

_SUPPORTED = (
    'boostkit.dask supports the learners "stump" and "tree" with binned thresholds, the algorithms '
    '"discrete", "real", "gentle" and "l2", and the options n_rounds, learning_rate, categorical, '
    "sample_weight, eval_set, early_stopping, calibrate, seed, n_threads and progress"
)
# Options of `boostkit.fit` that are accepted only at these defaults.
_LOCAL_ONLY = {
    "class_weight": None,
    "resume": None,
    "loss": None,
    "subsample": 1.0,
    "eval_metric": None,
    "validation_fraction": None,
    "callbacks": (),
}


def fit(
    X: Any,
    y: Any,
    *,
    client: Client | None = None,
    n_rounds: int = 100,
    learner: str | WeakLearner = "stump",
    algorithm: str = "discrete",
    learning_rate: float = 1.0,
    categorical: Any = None,
    sample_weight: Any = None,
    eval_set: tuple[Any, ...] | None = None,
    early_stopping: int | None = None,
    calibrate: bool | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
    **unsupported: Any,
) -> Model:
    """Train a model on Dask collections, with binned thresholds.

    `n_rounds`, `learner`, `algorithm`, `learning_rate`, `categorical`, `early_stopping`,
    `calibrate`, `seed` and `progress` are as in `boostkit.fit`.

    Args:
        X: A Dask array or data frame.
        y: Labels or regression targets, as a Dask array or series partitioned like X.
        client: The Dask client; None for the current client.
        sample_weight: Row weights, as a Dask array or series partitioned like X.
        eval_set: (X, y) or (X, y, sample_weight), either all Dask collections or all in memory.
        n_threads: Maximum threads per worker; None for the worker's Dask thread count.

    Returns:
        The fitted model.

    Raises:
        ValueError: The learner, algorithm or an option is not supported on a cluster.
        LostPartitionError: A partition could not be recomputed, or changed when recomputed.
    """
    parameters = validate_parameters(learner, algorithm, learning_rate, None)
    max_bins = _validate_supported(parameters, unsupported)
    validate_schedule(n_rounds, seed, eval_set, early_stopping)
    if early_stopping is not None and eval_set is None:
        raise ValueError(
            f"early_stopping needs an eval_set=(X, y) on a cluster; got {early_stopping=} and "
            "eval_set=None"
        )
    calibrate = validate_calibrate(calibrate, parameters.is_regression)
    resolve_thread_count(n_threads)
    partitions, empty_partition = align_partitions(X, y, sample_weight), create_empty_partition(X)
    with prefix_eval_set_errors():
        eval_partitions = [] if eval_set is None else align_eval_set(*validate_eval_set(eval_set))
    schema = preprocessing.infer_column_names(empty_partition, categorical)
    client = _resolve_client(client)

    label_statistics = preprocessing.compute_label_statistics(
        client, partitions, parameters.is_regression
    )
    reader = PartitionReader(
        schema, preprocessing.validate_classes(label_statistics), label_statistics
    )
    eval_reader = None
    if categorical is not None or not preprocessing.is_all_numeric(empty_partition):
        reader = replace(
            reader, schema=preprocessing.compute_schema(client, partitions, reader, categorical)
        )
    if eval_partitions:
        with prefix_eval_set_errors():
            eval_reader = replace(
                reader,
                label_statistics=preprocessing.compute_label_statistics(
                    client, eval_partitions, parameters.is_regression
                ),
            )
            preprocessing.validate_classes(eval_reader.label_statistics, reader.classes)
    thresholds, fingerprints = preprocessing.compute_bin_thresholds(
        client, partitions, reader, max_bins
    )

    initial_model = create_empty_model(
        reader.schema, reader.create_targets(reader.create_empty_data()), *parameters
    )
    initial_model = replace(
        initial_model,
        calibrate=calibrate,
        has_sample_weight=has_non_unit_weights(label_statistics.weight_range),
    )
    driver = Driver(
        client,
        BinningSpec(reader, eval_reader, thresholds),
        partitions,
        eval_partitions,
        fingerprints,
    )
    schedule = Schedule(int(n_rounds), early_stopping, int(seed), n_threads)
    with (
        contextlib.closing(driver),
        contextlib.closing(ProgressBar(progress, n_rounds)) as progress_bar,
    ):
        model = driver.run(initial_model, schedule, progress_bar)
    ensemble = prune_categories(model.ensemble)
    model = replace(model, ensemble=ensemble, learner=parameters.learner, n_threads=n_threads)
    warn_if_empty(model)
    return model


def _validate_supported(parameters: TrainingParameters, extra_options: dict[str, Any]) -> int:
    """Reject options that cannot run on a cluster, and return `max_bins`."""
    for name, value in extra_options.items():
        if name not in _LOCAL_ONLY:
            raise TypeError(f"unknown option {name!r}; {_SUPPORTED}")
        if value != _LOCAL_ONLY[name]:
            raise ValueError(f"{name} is not supported; {_SUPPORTED}")
    learner, settings = parameters.learner, parameters.learner.prepare
    if not get_algorithm(parameters.algorithm).supports_allreduce:
        raise ValueError(f"algorithm={parameters.algorithm!r} is not supported; {_SUPPORTED}")
    if learner.name not in ("stump", "tree") or not isinstance(settings, TreeSettings):
        raise ValueError(f"learner {learner.name!r} is not supported; {_SUPPORTED}")
    if learner.options.get("max_bins", MAX_BINS) is None:
        raise ValueError(f"max_bins=None, the exact search, is not supported; {_SUPPORTED}")
    return settings.max_bins or MAX_BINS


def _resolve_client(client: Any) -> Client:
    if client is None:
        try:
            return get_client()
        except ValueError:
            raise ValueError("there is no Dask client; pass client=Client(cluster)") from None
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    return client

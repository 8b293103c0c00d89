"""Fits on a local Dask cluster of two single-threaded workers.

python -m tests.benchmarks.cluster [--rows N]             against lightgbm.dask and xgboost.dask
python -m tests.benchmarks.cluster parquet [--rows N]     a table beyond the workers' memory
"""

import argparse
import contextlib
import functools
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait

import boostkit
import boostkit.dask

N_WORKERS = 2
PARQUET_COLUMNS, PARQUET_FILE_ROWS = 250, 20_000


@contextlib.contextmanager
def create_local_client(memory_limit, n_workers=N_WORKERS):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def compute_labels(X):
    """Return 1 where the squared norm of the first ten columns exceeds its median, 9.34."""
    return ((X[:, :10] ** 2).sum(axis=1) > 9.34).astype(np.int32)


def generate_dataset(n_rows):
    shape, chunks = (n_rows, 50), (-(-n_rows // 16), 50)
    X = da.random.default_rng(0).standard_normal(shape, dtype=np.float32, chunks=chunks)
    X, y = X.persist(), compute_labels(X).persist()
    wait([X, y])
    return X, y


def create_fit_functions(client):
    """Return {library: fit}, where `fit(X, y, n_rounds)` returns a local predict function."""
    import lightgbm.dask
    import xgboost.dask

    def fit_boostkit(X, y, n_rounds, algorithm="discrete"):
        options = {"n_rounds": n_rounds, "algorithm": algorithm, "progress": False}
        return boostkit.dask.fit(X, y, client=client, **options).predict

    def fit_lightgbm(X, y, n_rounds):
        options = {"max_depth": 1, "num_leaves": 2, "learning_rate": 1.0, "verbose": -1}
        model = lightgbm.dask.DaskLGBMClassifier(client=client, n_estimators=n_rounds, **options)
        return model.fit(X, y).to_local().predict

    def fit_xgboost(X, y, n_rounds):
        options = {"objective": "binary:logistic", "max_depth": 1, "eta": 1.0, "max_bin": 255}
        data = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=255)
        tracker = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
        booster = xgboost.dask.train(client, options, data, n_rounds, coll_cfg=tracker)["booster"]
        return lambda rows: booster.inplace_predict(rows) > 0.5

    return {
        "boostkit": fit_boostkit,
        "boostkit, real": functools.partial(fit_boostkit, algorithm="real"),
        "lightgbm.dask": fit_lightgbm,
        "xgboost.dask": fit_xgboost,
    }


def print_traffic(client, n_rounds):
    metrics = client.get_events("boostkit")[-1][1]
    print(
        f"  a round: {metrics['n_exchanges'] / n_rounds:.1f} exchanges, "
        f"{metrics['n_bytes'] / n_rounds:,.0f} bytes each way for each worker, "
        f"{1e3 * metrics['seconds'] / n_rounds:.2f} ms in exchanges (waiting included), "
        f"{1e3 * metrics['elapsed'] / n_rounds:.2f} ms in all"
    )


def compare_libraries(n_rows, n_rounds):
    X_test = np.random.default_rng(1).standard_normal((50_000, 50), dtype=np.float32)
    with create_local_client(memory_limit=None) as client:
        fits, seconds = create_fit_functions(client), {}
        small, (X, y) = generate_dataset(20_000), generate_dataset(n_rows)
        for fit in fits.values():
            fit(*small, 2)
        print("boostkit on 20,000 rows, where a round is nearly all latency")
        fits["boostkit"](*small, n_rounds)
        print_traffic(client, n_rounds)
        print(f"{n_rows:,} x 50, {n_rounds} stumps")
        for name, fit in fits.items():
            start_time = time.perf_counter()
            predict = fit(X, y, n_rounds)
            seconds[name] = time.perf_counter() - start_time
            error = np.mean(predict(X_test) != compute_labels(X_test))
            print(f"{name}: {seconds[name]:.2f} s, test error {error:.4f}")
            if name.startswith("boostkit"):
                print_traffic(client, n_rounds)
    peer_seconds = min(seconds.pop("lightgbm.dask"), seconds.pop("xgboost.dask"))
    for name, boostkit_seconds in seconds.items():
        print(
            f"the faster peer takes {peer_seconds / boostkit_seconds:.2f} times as long as {name}"
        )


def write_parquet_file(file_index, directory):
    X = np.random.default_rng(file_index).standard_normal((PARQUET_FILE_ROWS, PARQUET_COLUMNS))
    frame = pd.DataFrame(X).add_prefix("x")
    frame["y"] = compute_labels(X)
    frame.to_parquet(
        Path(directory, f"{file_index:05}.parquet"), use_dictionary=False, compression=None
    )


@contextlib.contextmanager
def track_peak_memory(processes):
    """Each process's peak RSS while the block runs, sampled every 20 ms."""
    peaks, stop_event = [0] * len(processes), threading.Event()

    def sample_memory():
        while not stop_event.wait(0.02):
            peaks[:] = map(
                max, peaks, (process.memory_info().rss for process in processes), strict=True
            )

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        yield peaks
    finally:
        stop_event.set()
        sampler.join()


def measure_parquet_fit(n_rows, n_rounds, memory_limit):
    n_files = max(-(-n_rows // PARQUET_FILE_ROWS), 4)
    with tempfile.TemporaryDirectory() as directory, create_local_client(memory_limit) as client:
        client.gather(client.map(write_parquet_file, range(n_files), directory=directory))
        files = sorted(Path(directory).iterdir())
        workers = client.run(lambda: psutil.Process().pid).values()
        processes = [psutil.Process(), *map(psutil.Process, workers)]
        for paths in (files[: n_files // 4], files):
            frame = dd.read_parquet(list(map(str, paths)))
            size = sum(path.stat().st_size for path in paths)
            start_time = time.perf_counter()
            with track_peak_memory(processes) as peaks:
                model = boostkit.dask.fit(frame.drop(columns="y"), frame.y, n_rounds=n_rounds)
            print(
                f"{len(paths) * PARQUET_FILE_ROWS:,} x {PARQUET_COLUMNS}: "
                f"{size / 1e9:.2f} GB of "
                f"Parquet, {size / (N_WORKERS * memory_limit):.2f} times the workers' limits; "
                f"{model.n_rounds} rounds in {time.perf_counter() - start_time:.1f} s, "
                "training error "
                f"{model.history.train_error[-1]:.4f}\n"
                f"  peak MB: client with scheduler {peaks[0] / 1e6:.0f}, workers "
                + ", ".join(f"{peak / 1e6:.0f}" for peak in peaks[1:])
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", nargs="?", choices=["compare", "parquet"], default="compare")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--memory-limit", type=float, default=2e9, help="bytes for each worker")
    arguments = parser.parse_args()
    if arguments.mode == "compare":
        compare_libraries(arguments.rows, arguments.rounds)
    else:
        measure_parquet_fit(arguments.rows, arguments.rounds, int(arguments.memory_limit))


if __name__ == "__main__":
    main()

"""Split search for the built-in stump and tree.

- Histogram building: histogram_builder.py, with its inner loops in histogram_kernels.py.
- Histogram subtraction and the histogram pool: histogram.py.
- Incremental update of the root histogram between rounds: histogram_update.py.
- Best split of a node: splitter.py, with its workspace in splitter_state.py. It prunes columns
(feature_pruning.py), loads the others (feature_histogram.py), computes their gains (gain_scan.py,
criteria.py), searches inside bins (exact_search.py, sorted_bins.py) and selects the threshold
(threshold_selection.py).
- The limit `max_thresholds`: threshold_budget.py.
- Row partition: partition.py.

A histogram holds one sum per bin and channel. The channels are one weight per class, or a negative
and a positive weight per output (see `split_weight`). An entry is one unit of a scan: a bin, a
category or a distinct value.
"""

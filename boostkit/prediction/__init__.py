"""Compiled prediction for tree ensembles. `predictor.create_predictor` prepares a forest for it.

The input selects the entry point:

    predict_small_batch  a float NumPy array too small for threads; calls one of the next two
    predict_rows         up to 8 rows, one at a time
    predict_blocks       one block of up to 512 rows, with SIMD
    predict_parallel     any other table, with its blocks distributed over worker threads

The tree selects the evaluation strategy:

    stump_tables         constants and trees on a single feature, merged into one table per feature
    bitmask_traversal    other trees of up to MAX_BITMASK_LEAVES leaves, on a block; `tree_batches`
                         then adds eight of them at a time
    node_traversal       larger trees on a block, and all unmerged trees on a single row

All three evaluate categorical splits with the tables of `category_lookup`.

AdaBoost.R2 predicts with `ranked_median` and `weighted_median`, or after every round with
`staged_weighted_median`.
"""

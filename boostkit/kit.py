"""The public API for authors of weak learners. The bundled plugins use only these names."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from boostkit.contract.leaf_statistics import add_row, best_outputs, tally
from boostkit.contract.task import Goal, Labels, Task, derived_task, new_task, report
from boostkit.data.bin_cache import bin_table
from boostkit.data.binned_dataset import Bins, column_codes
from boostkit.data.schema import OTHER_CODE, Schema
from boostkit.data.table import Table, read_column, value_at
from boostkit.learners.builtin import TreeSettings
from boostkit.learners.grower import Grower
from boostkit.learners.stump import fit_stump
from boostkit.learners.tree import fit_tree
from boostkit.runtime.array_ops import clear, copy_into, scramble
from boostkit.runtime.array_types import (
    Bytes,
    Bytes2D,
    Flags,
    Floats,
    Floats2D,
    Indices,
    Indices2D,
    Ints,
    Ints2D,
    ReadOnlyFloats,
    ReadOnlyFloats2D,
)
from boostkit.runtime.intrinsics import job_addresses
from boostkit.runtime.jit import allocating, inlined, jit, kernel, summing, viewing
from boostkit.runtime.limits import MAX_BINS, require_integer, require_room
from boostkit.runtime.thread_pool import Team, share, span
from boostkit.runtime.workspace import Workspace, flattened
from boostkit.splits.threshold_selection import midpoint
from boostkit.trees.linear_terms import compute_linear_term
from boostkit.trees.packed_tree import (
    CHILD,
    COLUMN,
    COVER,
    DEFAULT_LEFT_LIST,
    DEFAULT_RIGHT_LIST,
    EXTRA,
    HEADER_SIZE,
    LEAF,
    LINEAR,
    MAX_BITSET_CATEGORIES,
    MISSING_LEFT,
    NODE_SIZE,
    SUBSET_WORDS,
    THRESHOLD,
    pack_tree,
    packed_extras,
    packed_node,
    write_subset,
)

WritableLabels = Annotated[NDArray[np.uint16], types.uint16[::1]]

__all__ = [
    "CHILD",
    "COLUMN",
    "COVER",
    "DEFAULT_LEFT_LIST",
    "DEFAULT_RIGHT_LIST",
    "EXTRA",
    "HEADER_SIZE",
    "LEAF",
    "LINEAR",
    "MAX_BINS",
    "MAX_BITSET_CATEGORIES",
    "MISSING_LEFT",
    "NODE_SIZE",
    "OTHER_CODE",
    "SUBSET_WORDS",
    "THRESHOLD",
    "Bins",
    "Bytes",
    "Bytes2D",
    "Flags",
    "Floats",
    "Floats2D",
    "Goal",
    "Grower",
    "Indices",
    "Indices2D",
    "Ints",
    "Ints2D",
    "Labels",
    "ReadOnlyFloats",
    "ReadOnlyFloats2D",
    "Schema",
    "Table",
    "Task",
    "Team",
    "TreeSettings",
    "Workspace",
    "WritableLabels",
    "add_row",
    "allocating",
    "best_outputs",
    "bin_table",
    "clear",
    "column_codes",
    "compute_linear_term",
    "copy_into",
    "derived_task",
    "fit_stump",
    "fit_tree",
    "flattened",
    "inlined",
    "jit",
    "job_addresses",
    "kernel",
    "midpoint",
    "new_task",
    "pack_tree",
    "packed_extras",
    "packed_node",
    "read_column",
    "report",
    "require_integer",
    "require_room",
    "scramble",
    "share",
    "span",
    "summing",
    "tally",
    "value_at",
    "viewing",
    "write_subset",
]

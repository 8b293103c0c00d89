"""Dictionary encoding of Arrow strings, specialized for a column with few distinct values.

Encoding text is most of the cost of scoring a raw frame. Strings are read here as 64-bit words, so
that a typical category is hashed and compared without a loop over its bytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.inputs.columns import DictionaryEncodedColumn
from boostkit.runtime.array_types import Ints
from boostkit.runtime.jit import inlined, jit

MAX_DISTINCT_STRINGS = 2048
# Below this, the libraries' own encoding takes less time than compiling or loading ours.
MIN_ROWS = 2000
_BUCKET_BITS = 13
_WORD_SIZE = 8
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BYTE_MASKS = np.array([2 ** (8 * n) - 1 for n in range(_WORD_SIZE + 1)], np.uint64)


def encode_text_buffer(text: Any, starts: NDArray[Any]) -> tuple[int, NDArray[np.intp], Ints]:
    """Run `_encode_strings` on the bytes `text`. Return its result and the arrays that it fills."""
    # A word starts at every byte.
    words = np.ndarray(
        len(text) - _WORD_SIZE + 1, "<u8", memoryview(text).toreadonly(), strides=(1,)
    )
    positions, first_rows = (
        np.empty(len(starts) - 1, np.intp),
        np.empty(MAX_DISTINCT_STRINGS, np.int64),
    )
    starts = starts.astype(np.int64, copy=False)
    starts.flags.writeable = False
    return _encode_strings(words, starts, positions, first_rows), positions, first_rows


def factorize_strings(chunks: Any) -> DictionaryEncodedColumn | None:
    """Encode an Arrow chunked array; return None unless it is long, low-cardinality text."""
    offset_type = {"string": np.int32, "large_string": np.int64}.get(str(chunks.type))
    if offset_type is None or len(chunks) < MIN_ROWS or chunks.nbytes >= 2**31:
        return None
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offsets, text = array.buffers()
    if text is None or text.size < _WORD_SIZE:
        return None
    starts = np.frombuffer(offsets, offset_type, array.offset + len(array) + 1)[array.offset :]
    n_distinct, positions, first_rows = encode_text_buffer(text, starts)
    if n_distinct < 0:
        return None
    if not array.null_count:
        return DictionaryEncodedColumn(array.take(first_rows[:n_distinct]).to_pylist(), positions)
    # Nulls were encoded by their underlying bytes, which may equal those of a valid string.
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    positions[is_null] = -1
    rows = np.full(n_distinct + 1, is_null.argmax())
    rows[positions] = np.arange(len(array))
    return DictionaryEncodedColumn(array.take(rows[:-1]).to_pylist(), positions)


@inlined
def _load_word(words: NDArray[np.uint64], start: int, stop: int) -> Any:
    """Load up to eight bytes from `start`, without reading past the end of the buffer."""
    offset = min(start, len(words) - 1)
    shift = np.uint64(8 * min(start - offset, _WORD_SIZE - 1))
    return (words[np.uint64(offset)] >> shift) & _BYTE_MASKS[
        np.uint64(min(stop - start, _WORD_SIZE))
    ]


@inlined
def _middles_equal(words: NDArray[np.uint64], start: int, other_start: int, size: int) -> bool:
    for offset in range(_WORD_SIZE, size - _WORD_SIZE, _WORD_SIZE):
        if words[start + offset] != words[other_start + offset]:
            return False
    return True


@jit
def _encode_strings(
    words: NDArray[np.uint64],
    starts: NDArray[np.int64],
    positions: NDArray[np.intp],
    first_rows: NDArray[np.int64],
) -> int:
    """Fill `positions` and `first_rows`. Return the distinct count, or -1 if it is too large."""
    buckets = np.full(1 << _BUCKET_BITS, -1, np.int16)
    keys, n_distinct = np.empty((MAX_DISTINCT_STRINGS, 3), np.uint64), 0
    for row in range(len(positions)):
        start, stop = starts[row], starts[row + 1]
        size = np.uint64(stop - start)
        head, tail = (
            _load_word(words, start, stop),
            _load_word(words, max(start, stop - _WORD_SIZE), stop),
        )
        hash_value = (head + size) * _HASH_MULTIPLIER + tail
        if size > 2 * _WORD_SIZE:
            for offset in range(start + _WORD_SIZE, stop - _WORD_SIZE, _WORD_SIZE):
                hash_value = hash_value * _HASH_MULTIPLIER + words[offset]
        bucket = (hash_value * _HASH_MULTIPLIER) >> np.uint64(64 - _BUCKET_BITS)
        while buckets[bucket] >= 0:
            code = np.uint64(buckets[bucket])
            ends_match = (keys[code, 0] == head) & (keys[code, 1] == tail) & (keys[code, 2] == size)
            if ends_match and (
                size <= 2 * _WORD_SIZE
                or _middles_equal(words, start, starts[first_rows[code]], stop - start)
            ):
                break
            bucket = (bucket + np.uint64(1)) & np.uint64(len(buckets) - 1)
        if buckets[bucket] < 0:
            if n_distinct == MAX_DISTINCT_STRINGS:
                return -1
            keys[n_distinct, 0], keys[n_distinct, 1], keys[n_distinct, 2] = head, tail, size
            buckets[bucket], first_rows[n_distinct] = n_distinct, row
            n_distinct += 1
        positions[row] = buckets[bucket]
    return n_distinct

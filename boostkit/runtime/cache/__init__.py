"""The disk cache of compiled code, keyed on each function's dependencies."""

"""Ahead-of-time compilation of every built-in kernel: `python -m boostkit.precompile`."""

"""Numba infrastructure: JIT decorators, disk cache, workspaces, SIMD and the thread pool."""

"""Runs the real programs for the tests, tools/gpu-check and the benchmarks.

It needs only the standard library: a machine with a GPU may have no pytest.
"""

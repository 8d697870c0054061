"""Measures stock Heat and the plugin. See docs/contributor/benchmarks.rst."""

"""Stock Heat beside Heat with the plugin. See docs/benchmarks.rst."""

"""Stock Heat beside Heat with the plugin. See docs/contributor/benchmarks.rst."""

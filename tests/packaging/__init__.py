"""The plugin as deployers install it. Needs a package index."""

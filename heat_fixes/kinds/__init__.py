"""One row for each kind of cloud object. Imports nothing of Heat's."""

"""The reconcilers: each sees one change through, a poll at a time."""

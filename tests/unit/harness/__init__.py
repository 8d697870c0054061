"""Tests of the fake, the model and the explorer."""

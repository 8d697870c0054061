"""Judges whether an engine process is alive.

``judge.py`` gives the verdict. ``exit_locks.py`` supplies one piece of its
evidence, for the engines on this host.
"""

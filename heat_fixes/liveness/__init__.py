"""Judges whether an engine process is alive.

``judge.py`` gives the verdict. ``exit_locks.py`` supplies evidence about the
engines on this host, and ``leaving.py`` about those that were told to stop.
"""

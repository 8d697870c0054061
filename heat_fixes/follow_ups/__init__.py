"""Looks again at what an operation could not see the end of.

A leftover is the record of something that may remain in the cloud. Its
follow-up says how to look for it, and what may be done once it is seen.
"""

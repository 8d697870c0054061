"""Glance's objects."""

from heat_fixes.kinds.kind import Kind

IMAGE = Kind('image', 'image', '/v2/images', 'image')

"""The kinds of Glance's objects."""

from heat_fixes.kinds.kind import Kind

IMAGE = Kind(name='image', service='image', path='/v2/images', key='image')

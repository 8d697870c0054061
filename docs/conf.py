"""Sphinx's configuration. Build the documentation with ``tools/tox -e docs``.

The build needs no network. It does need the package installed, because
oslo.config finds the options through the package's entry point.
"""

import heat_fixes

project = 'heat_fixes'
version = release = heat_fixes.__version__

extensions = ['oslo_config.sphinxext']
exclude_patterns = ['_build']

# Literal blocks hold commands and their output, not Python.
highlight_language = 'none'
# Sphinx would otherwise turn the "--" of a command's option into a dash.
smartquotes = False

html_show_copyright = False
html_theme_options = {'page_width': '1200px'}  # for the commands' wide tables

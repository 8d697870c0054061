"""The same seeded templates and faults on stock Heat and with the plugin."""

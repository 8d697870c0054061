"""The override of Heat's cinder client plugin."""

from heat.engine.clients.os import cinder

from heat_fixes.clients import microversions


class CinderClientPlugin(cinder.CinderClientPlugin):
    def get_max_microversion(self) -> str:
        """Called from Heat 24 on."""
        return microversions.discover(
            self, super().get_max_microversion, fallback='3.0'
        )

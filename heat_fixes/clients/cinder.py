"""The override of Heat's client plugin for Cinder."""

from heat.engine.clients.os import cinder

from heat_fixes.clients import microversions


class CinderClientPlugin(cinder.CinderClientPlugin):
    """Heat's Cinder plugin, which a delete can use without version data."""

    def get_max_microversion(self) -> str:
        """Return the newest microversion that Heat may use with Cinder.

        A delete that cannot read Cinder's version document goes on with 3.0.
        Heat calls this method from release 24 on.
        """
        return microversions.discover(
            self, super().get_max_microversion, fallback='3.0'
        )

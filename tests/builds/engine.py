"""A Heat of the rig whose heat-engine runs in a container."""

import subprocess

from tests.builds import buildah
from tests.cloud.heat import Heat

CONF = '/etc/heat/heat.conf'


class ImageHeat(Heat):
    """The rig's own heat-api, and the ``heat-engine`` of an image.

    The engine starts as the image's user, and with no arguments. As under
    kolla-ansible, its heat.conf has the mode 0600 and sets no ``plugin_dirs``.
    """

    def __init__(self, cloud, image):
        self.container = buildah.Container(image)
        settings = {
            'DEFAULT.environment_dir': '/etc/heat/environment.d',
            'DEFAULT.template_dir': '/etc/heat/templates',
            'oslo_concurrency.lock_path': '/var/lib/heat',
        }
        super().__init__(cloud, settings, plugin=False, production=True)

    def _start_engine(self):
        conf = self.service.home / 'heat.conf'
        self.container.copy(conf, CONF, '--chown=heat:heat', '--chmod=600')
        # The log then shows the engine's user.
        command = self.container.command('sh', '-c', 'id && exec heat-engine')
        self.engine = self.cloud.supervisor.start(
            self.name, command, self.service.home
        )
        self.engine.wait_until(
            lambda: self.log().count('Starting engine_worker') >= 2
        )

    def command(self, *words):
        """Run ``heat-fixes`` in the container, as ``docker exec`` would."""
        command = self.container.command('heat-fixes', *words)
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

"""Each service as one process: its API, and its back ends on threads."""

import datetime
import importlib.util
import os
import sys
import threading
import uuid
from pathlib import Path

import rig_bus
from oslo_config import cfg


def load(service):
    rig_bus.serialise()
    special = globals().get(service)
    return special() if special else _wsgi(service)


def _wsgi(service, api='api'):
    return importlib.import_module(f'{service}.wsgi.{api}').application


def keystone():
    """Let a login choose its token's lifetime, in X-Token-Seconds."""
    application = _wsgi('keystone')
    from keystone.token import provider

    # Its middleware keeps the request's token on a shared object.
    one_at_a_time = threading.Lock()
    usual = provider.default_expire_time

    def with_lifetime(environ, start_response):
        full = cfg.CONF.token.expiration
        seconds = int(environ.get('HTTP_X_TOKEN_SECONDS') or full)
        sooner = datetime.timedelta(seconds=full - seconds)
        with one_at_a_time:
            provider.default_expire_time = lambda: usual() - sooner
            return application(environ, start_response)

    return with_lifetime


def neutron():
    # ML2 finds its drivers only through entry points.
    info = Path('site/rig-0.dist-info').resolve()
    info.mkdir(parents=True, exist_ok=True)
    (info / 'METADATA').write_text('Name: rig\nVersion: 0\n')
    (info / 'entry_points.txt').write_text(
        '[neutron.ml2.mechanism_drivers]\nrig = rig_ports:Driver\n'
    )
    sys.path.append(str(info.parent))
    return _wsgi('neutron')


def nova():
    application = _wsgi('nova', 'osapi_compute')
    from nova import context, objects, service, virt
    from nova.compute import rpcapi

    virt.__path__.append(os.path.dirname(__file__))
    for binary, more in (
        ('nova-conductor', {}),
        ('nova-scheduler', {}),
        ('nova-compute', {'topic_alt': rpcapi.RPC_TOPIC_ALT}),
    ):
        service.Service.create(binary=binary, **more).start()
    objects.host_mapping.discover_hosts(context.get_admin_context())
    return application


def cinder():
    importlib.import_module('cinder.cmd.volume')  # for its options
    application = _wsgi('cinder')
    import rig_storage
    from cinder import service

    rig_storage.back_up_without_devices()
    for how in (
        {'binary': 'cinder-scheduler'},
        {'binary': 'cinder-backup', 'service_name': 'backup'},
        {'binary': 'cinder-volume', 'host': 'rig@rig', 'service_name': 'rig'},
    ):
        part = service.Service.create(coordination=True, **how)
        part.start()
        # A process has one heartbeat, and the scheduler wants one from each.
        part.report_state()
    return application


def octavia():
    application = _wsgi('octavia')
    from octavia.controller.queue.v2 import consumer
    from octavia.network import data_models
    from octavia.network.drivers.noop_driver import driver

    def get_subnet(manager, subnet_id):
        # The no-op driver makes up a new network each time it is asked, and
        # the delete of a pool's last member then fails.
        network = uuid.uuid5(uuid.NAMESPACE_URL, str(subnet_id))
        return data_models.Subnet(id=subnet_id, network_id=str(network))

    driver.NoopManager.get_subnet = get_subnet
    consumer.ConsumerService(0, cfg.CONF).run()
    return application


def heat():
    if importlib.util.find_spec('heat.wsgi'):
        application = _wsgi('heat')
    else:  # an old release
        from heat.httpd import heat_api

        application = heat_api.init_application()
    if cfg.CONF.transport_url.startswith('fake:'):
        from heat.engine import service

        service.EngineService(cfg.CONF.host, 'engine').start()
    return application

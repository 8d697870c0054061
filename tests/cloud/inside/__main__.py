"""Runs in a service's own environment: ``SERVICE migrate|engine|serve PORT``.

The working directory is the service's home.
"""

import gc
import importlib
import os
import sys
import traceback


def main():
    service, action, *arguments = sys.argv[1:]
    stem = 'glance-api' if service == 'glance' else service
    sys.argv[1:] = ['--config-file', os.path.abspath(f'{stem}.conf')]
    if service != 'heat':  # whose time and memory are measured
        # Rarer collections leave more of a small machine for the scenarios.
        gc.set_threshold(50_000, 20, 20)
    # These two choose between threads and eventlet, so they come first.
    if service == 'nova':
        importlib.import_module('nova.monkey_patch').patch(backend='threading')
    if service == 'heat':
        engine = importlib.import_module('heat.cmd.engine')

    import rig_clock
    from oslo_utils import netutils

    rig_clock.skew()
    # Option defaults would look for the machine's outward address.
    netutils.get_my_ipv4 = lambda: '127.0.0.1'
    netutils.get_my_ipv6 = lambda: '::1'
    if action == 'engine':
        return engine.main()

    import rig_sqlite

    rig_sqlite.allow_threads()
    if action == 'migrate':
        return getattr(importlib.import_module('schemas'), service)()

    import applications
    import rig_server
    import rig_statements

    if service == 'heat':
        rig_statements.count()
    return rig_server.serve(applications.load(service), int(arguments[0]))


if __name__ == '__main__':
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)  # or RPC threads would keep a broken service alive

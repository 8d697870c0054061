"""Creates each service's empty database. One function a service."""

import datetime
import os
import runpy
import sys
from pathlib import Path

import sqlalchemy


def _manage(service, *commands):
    """Run SERVICE-manage; forked, since it can parse options only once."""
    script = Path(sys.prefix, 'bin', f'{service}-manage')
    for command in commands:
        if not (child := os.fork()):
            sys.argv += command.split()
            runpy.run_path(str(script), run_name='__main__')
        if os.waitpid(child, 0)[1]:
            sys.exit(f'{service}-manage {command} failed')


def keystone():
    owner = f'--keystone-user {os.getuid()} --keystone-group {os.getgid()}'
    _manage(
        'keystone',
        'db_sync',
        f'fernet_setup {owner}',
        f'credential_setup {owner}',
        'bootstrap --bootstrap-password rig',
    )


def placement():
    _manage('placement', 'db sync')


def glance():
    _manage('glance', 'db_sync')


def cinder():
    _manage('cinder', 'db sync')


def never_reuse_ids():
    """Heat deletes a resource's cached attributes twice by ID.

    A database server never gives that ID out again, but SQLite does unless
    told.
    """

    def keep_ids(table, *args, **kwargs):
        table.dialect_options['sqlite']['autoincrement'] = True

    sqlalchemy.event.listen(sqlalchemy.Table, 'before_create', keep_ids)


def heat():
    never_reuse_ids()
    _manage('heat', 'db_sync')


def nova():
    _manage(
        'nova',
        'api_db sync',
        'cell_v2 map_cell0 --database_connection sqlite:///cell0.db',
        'db sync',
        'cell_v2 create_cell',
    )


# Neutron's and Octavia's migrations need a database server; their models
# do not.


def neutron():
    from neutron.common import config

    config.register_common_config_options()
    from neutron.db.migration.models import head

    _create(head.get_metadata())


def octavia():
    from octavia.db import models

    metadata = models.LoadBalancer.metadata
    # The tables of allowed names are filled only by the migrations.
    for table in metadata.tables.values():
        for constraint in table.foreign_key_constraints:
            if constraint.elements[0].column.name == 'name':
                constraint.ddl_if(callable_=lambda *args, **kwargs: False)
    _create(metadata)
    _amphora_authority()


def _create(metadata):
    metadata.create_all(sqlalchemy.create_engine('sqlite:///main.db'))


def _amphora_authority():
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as ser
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string('CN=rig')
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(1)
        .not_valid_before(datetime.datetime(2020, 1, 1))
        .not_valid_after(datetime.datetime(2099, 1, 1))
        .sign(key, hashes.SHA256())
    )
    Path('ca.pem').write_bytes(certificate.public_bytes(ser.Encoding.PEM))
    Path('ca.key').write_bytes(
        key.private_bytes(
            ser.Encoding.PEM, ser.PrivateFormat.PKCS8, ser.NoEncryption()
        )
    )

"""Fills in the configuration templates in ``etc/``."""

import configparser
import string
from pathlib import Path

from tests.cloud.api import PASSWORD

ETC = Path(__file__).with_name('etc')


def write(service, home, settings=None, **names):
    """Write SERVICE.conf. Settings are keyed 'section.option'."""
    login = {
        'auth_type': 'password',
        'auth_url': names['keystone'],
        'username': 'service',
        'password': PASSWORD,
        'project_name': 'service',
        'user_domain_id': 'default',
        'project_domain_id': 'default',
    }
    names.update(
        home=home,
        password=PASSWORD,
        login='\n'.join(map(' = '.join, login.items())),
    )
    parser = configparser.ConfigParser(interpolation=None, default_section='')
    for stem in ('common', service):
        template = string.Template((ETC / f'{stem}.conf').read_text())
        parser.read_string(template.substitute(names))
    for name, value in (settings or {}).items():
        section, option = name.split('.')
        parser.read_dict({section: {option: value}})
    home.mkdir(parents=True, exist_ok=True)
    stem = 'glance-api' if service == 'glance' else service
    with (home / f'{stem}.conf').open('w') as file:
        parser.write(file)

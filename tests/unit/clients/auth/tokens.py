"""Keystone tokens for tests that need no Keystone."""

import datetime

from keystoneauth1 import access, fixture


def token(name, expires_in, *roles, life=3600):
    expires = datetime.datetime.now(datetime.timezone.utc)
    expires += datetime.timedelta(seconds=expires_in)
    body = fixture.V3Token(
        user_id='me',
        expires=expires,
        issued=expires - datetime.timedelta(seconds=life),
    )
    body.set_project_scope(id='ours')
    for role in roles:
        body.add_role(id=role)
    return access.create(body=body, auth_token=name)

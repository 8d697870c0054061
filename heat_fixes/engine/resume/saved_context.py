"""Who began a traversal, kept encrypted so that another engine can go on.

The record is one more of the traversal's sync points. No API shows those, and
every Heat deletes them when the traversal ends or is overtaken. Its
``atomic_key`` counts the resumes.

Heat's own ``auth_encryption_key`` often has its published default. So the key
is derived from the trustee's secrets too, which are not in the database.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import secrets
from typing import Any

from heat.common import crypt, exception
from heat.objects import sync_point
from keystoneauth1 import loading
from oslo_config import cfg
from oslo_serialization import jsonutils

from heat_fixes import database, errors
from heat_fixes.engine import db

_ROUNDS = 600_000  # of PBKDF2, so that guessing a password is slow
_SALT = secrets.token_hex(16)  # an engine derives its own key only once


def _secrets() -> list[str]:
    """Those of the configuration that a reader of the database lacks."""
    found = []
    if cfg.CONF.auth_encryption_key != crypt.auth_opts[0].default:
        found.append(cfg.CONF.auth_encryption_key)
    group = cfg.CONF.trustee.auth_section or 'trustee'
    loading.register_auth_conf_options(cfg.CONF, group)
    if auth_type := cfg.CONF[group].auth_type:
        options = loading.get_auth_plugin_conf_options(auth_type)
        cfg.CONF.register_opts(options, group)
        found += [cfg.CONF[group][o.dest] for o in options if o.secret]
    return list(filter(None, found))


@functools.lru_cache(maxsize=64)
def _key(salt: str, *known: str) -> str:
    """32 characters, which is what Heat's ``crypt`` takes."""
    secret = json.dumps(known).encode()
    key = hashlib.pbkdf2_hmac('sha256', secret, salt.encode(), _ROUNDS, 24)
    return base64.b64encode(key).decode()


def save(stack: Any) -> None:
    """Store the caller of a traversal that is starting, if that is safe."""
    if not (known := _secrets()):
        return
    caller = {'context': stack.context.to_dict(), 'converge': stack.converge}
    key = _key(_SALT, *known)
    method, secret = crypt.encrypt(jsonutils.dumps(caller), key)
    values = {
        'entity_id': db.CALLER,
        'traversal_id': stack.current_traversal,
        'is_update': True,
        'atomic_key': 0,
        'stack_id': stack.id,
        'input_data': {'method': method, 'caller': secret, 'salt': _SALT},
    }
    sync_point.SyncPoint.create(stack.context, values)


@database.retried
def save_rollback_target(stack: Any) -> None:
    """Note that a rollback is due, and the template that it goes back to.

    Heat forgets that template before it stores the rollback.
    """
    record = db.caller(stack.current_traversal)
    if record and 'rollback_to' not in record.input_data:
        data = {**record.input_data, 'rollback_to': stack.prev_raw_template_id}
        db.change_caller(
            stack.current_traversal, record.atomic_key, input_data=data
        )


def load(traversal: str) -> dict[str, Any] | None:
    """Raises ``Blocked`` if this engine lacks the record's key."""
    record = db.caller(traversal)
    if record is None:
        return None
    data = record.input_data
    # Release 1.1.0 used no salt, and Heat's own key.
    key = _key(data['salt'], *_secrets()) if 'salt' in data else None
    try:
        caller = json.loads(crypt.decrypt(data['method'], data['caller'], key))
    except exception.InvalidEncryptionKey:
        raise errors.Blocked(
            'its caller cannot be decrypted, as auth_encryption_key or the '
            "trustee's password is not the one that it began with"
        ) from None
    return {**data, **caller}


def claim(traversal: str, resumes: int) -> bool:
    """Of all who have seen the same count, exactly one gets True."""
    return db.change_caller(traversal, resumes, atomic_key=resumes + 1)

"""Stores who began a traversal, encrypted, so that another engine can go on.

The *caller record* is one more of the traversal's sync points. No API shows
sync points, and every release of Heat deletes them when the traversal ends or
is overtaken. The record's ``atomic_key`` counts the traversal's resumes.

The record holds the caller's token. Heat's own ``auth_encryption_key`` often
has its published default, so the record's key is derived from the trustee's
secrets too, which are not in the database.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import secrets
from typing import Any

from heat.common import crypt, exception
from heat.engine.stack import Stack
from heat.objects import sync_point
from keystoneauth1 import loading
from oslo_config import cfg
from oslo_serialization import jsonutils

from heat_fixes import database, errors
from heat_fixes.engine import db

# A decrypted caller record. ``context`` is the caller's RequestContext as a
# dict, and ``converge`` is the stack's flag of that name. ``rollback_to`` is
# present only if a rollback is due; see save_rollback_target.
Caller = dict[str, Any]

# The iterations of PBKDF2, which make it slow to guess a password.
_ITERATIONS = 600_000
# In Base64 these are 32 characters, which is what Heat's ``crypt`` takes.
_KEY_BYTES = 24
# One salt serves all of an engine's records, so that the engine has to derive
# its own key only once.
_SALT = secrets.token_hex(16)


def _configured_secrets() -> list[str]:
    """Return the secrets in heat.conf that a reader of the database lacks."""
    found = []
    published_default = crypt.auth_opts[0].default
    if cfg.CONF.auth_encryption_key != published_default:
        found.append(cfg.CONF.auth_encryption_key)
    group = cfg.CONF.trustee.auth_section or 'trustee'
    loading.register_auth_conf_options(cfg.CONF, group)
    if auth_type := cfg.CONF[group].auth_type:
        options = loading.get_auth_plugin_conf_options(auth_type)
        cfg.CONF.register_opts(options, group)
        for option in options:
            if option.secret:
                found.append(cfg.CONF[group][option.dest])
    return [secret for secret in found if secret]


@functools.lru_cache(maxsize=64)
def _derive_key(salt: str, *configured_secrets: str) -> str:
    """Return the encryption key for a salt and the configured secrets."""
    password = json.dumps(configured_secrets).encode()
    key = hashlib.pbkdf2_hmac(
        'sha256', password, salt.encode(), _ITERATIONS, _KEY_BYTES
    )
    return base64.b64encode(key).decode()


def save(stack: Stack) -> None:
    """Store the caller of a traversal that is starting.

    Nothing is stored if heat.conf has no secret to protect the token with. The
    traversal then cannot be resumed.
    """
    configured_secrets = _configured_secrets()
    if not configured_secrets:
        return
    caller = {'context': stack.context.to_dict(), 'converge': stack.converge}
    key = _derive_key(_SALT, *configured_secrets)
    method, encrypted = crypt.encrypt(jsonutils.dumps(caller), key)
    values = {
        'entity_id': db.CALLER,
        'traversal_id': stack.current_traversal,
        'is_update': True,
        'atomic_key': 0,
        'stack_id': stack.id,
        'input_data': {'method': method, 'caller': encrypted, 'salt': _SALT},
    }
    sync_point.SyncPoint.create(stack.context, values)


@database.retried
def save_rollback_target(stack: Stack) -> None:
    """Record that a rollback is due, and the template that it goes back to.

    Heat clears that template's ID from the stack before it stores the
    rollback. For a failed create the ID is None.
    """
    record = db.caller(stack.current_traversal)
    if record and 'rollback_to' not in record.input_data:
        data = {**record.input_data, 'rollback_to': stack.prev_raw_template_id}
        db.change_caller(
            stack.current_traversal, record.resumes, input_data=data
        )


def load(traversal: str) -> Caller | None:
    """Return a traversal's decrypted caller record, or None if it has none.

    Raise Blocked if this engine's secrets do not give the record's key.
    """
    record = db.caller(traversal)
    if record is None:
        return None
    data = record.input_data
    if 'salt' in data:
        key = _derive_key(data['salt'], *_configured_secrets())
    else:
        key = None  # release 1.1.0 used Heat's own key, and no salt
    try:
        caller = json.loads(crypt.decrypt(data['method'], data['caller'], key))
    except exception.InvalidEncryptionKey:
        raise errors.Blocked(
            'its caller cannot be decrypted, as auth_encryption_key or the '
            "trustee's password is not the one that it began with"
        ) from None
    return {**data, **caller}


def claim(traversal: str, resumes: int) -> bool:
    """Count one more resume of a traversal, and return whether this call did.

    ``resumes`` is the count that the engine has read. Of all the engines that
    have read the same count, exactly one gets True and may resume.
    """
    return db.change_caller(traversal, resumes, atomic_key=resumes + 1)

"""Makes a template of parts, and says what each of its resources should be.

Besides those of its shape, a part may have these options:

- ``name``: its objects are named, in one of the scripts of ``shapes.NAMES``;
- ``refer``: ``by name`` to its own objects, or ``by ID`` to the cloud's;
- ``wrap``: it is ``nested``, in a ``group``, in a ``remote`` stack, or only
  its ``last`` resource is nested;
- ``hook``: one on its last resource, or on one that depends on its first;
- ``after``: the part that it depends on.
"""

import json
import typing

from tests.cloud import templates as t
from tests.explore import shapes

_UNNAMED = (
    'AWS::',
    'OS::Heat::',
    'OS::Cinder::VolumeAttachment',
    'OS::Neutron::FloatingIP',
    'OS::Neutron::RouterInterface',
    'OS::Neutron::SecurityGroupRule',
    'OS::Nova::KeyPair',
    'OS::Octavia::HealthMonitor',
    'OS::Octavia::L7Rule',
    'OS::Octavia::PoolMember',
)
_TAKE_NAMES = {
    'l7policy',
    'listener',
    'loadbalancer',
    'network',
    'pool',
    'router',
    'security_group',
    'security_groups',
    'subnet',
}
# The properties that name one of the cloud's own objects, with its kind.
_CLOUDS = {
    'flavor': 'flavor',
    'floating_network': 'network',
    'image': 'image',
    'network': 'network',
    'subnet': 'subnet',
    'vip_subnet': 'subnet',
}


class Ref(str):
    """Another resource, by its path."""


class Definition(typing.NamedTuple):
    part: str
    type: str
    properties: dict  # in which each other resource is a Ref
    policy: str
    needs: frozenset  # the paths of the resources that it depends on


def _rewrite(value, change, key=None):
    """Give ``change`` each reference or plain value, with its property."""
    if isinstance(value, list):
        return [_rewrite(each, change, key) for each in value]
    if isinstance(value, dict) and not {'get_attr', 'get_resource'} & set(
        value
    ):
        return {k: _rewrite(v, change, k) for k, v in value.items()}
    return change(key, value)


def refs_in(value):
    found = []
    _rewrite(value, lambda key, each: found.append(each))
    return {each for each in found if isinstance(each, Ref)}


def has_typo(definitions):
    """Whether a service is sure to refuse one of these resources."""
    text = str(definitions)
    typos = (
        shapes.NO_SUCH_ZONE,
        shapes.TOO_BIG,
        shapes.NO_SUCH_ADDRESS,
        shapes.NO_BACK_END,
    )
    return any(str(typo) in text for typo in typos)


def merged(parts, changes):
    """Parts after an update's changes, in which None removes."""
    result = dict(parts)
    for name, change in changes.items():
        part = {**result.pop(name, {}), **(change or {})}
        if change is not None and 'shape' in part:
            result[name] = {k: v for k, v in part.items() if v is not None}
    return dict(sorted(result.items()))


class Template:
    """``definitions`` has each resource that is no stack, by its path.

    ``find_id`` gives the ID of the cloud's own object, by kind and name.
    """

    def __init__(self, stack_name, parts, find_id=lambda kind, name: name):
        self.parts, self.definitions = parts, {}
        self._stack_name, self._find_id = stack_name, find_id
        self._resources, self._files, self._hooks = {}, {}, {}
        self._top = {}  # the names at the top level, by part
        for name, part in parts.items():
            self._add(name, part)
        for name, part in parts.items():
            if part.get('after') in parts and part['after'] < name:
                first = self._resources[self._top[name][0]]
                first['depends_on'] += self._top[part['after']]

    def request(self):
        """The arguments of a create or an update."""
        registry = {'resource_registry': {'resources': self._hooks}}
        return {
            'template': t.template(self._resources),
            'files': self._files,
            'params': registry if self._hooks else {},
        }

    def _roles(self, name, part):
        number = 100 + ord(name) % 50 + 50 * (self._stack_name != 'stack')
        own = {
            'own_name': f'{self._stack_name}-{name}',
            'own_address': f'192.0.2.{number}',
        }
        roles = shapes.SHAPES[part['shape']](part | own)
        if part.get('hook') == 'pre-delete' and len(roles) > 1:
            roles['dependent'] = t.nothing(depends_on=list(roles)[:1])
        if part.get('typo') == 'sibling':
            roles['typo'] = t.volume(
                size=shapes.TOO_BIG, depends_on=list(roles)
            )
        # The last is one that no other needs, so that it can be nested alone.
        last = [role for role in roles if role not in _needed(roles)][-1]
        roles[last] = roles.pop(last)
        for role, each in roles.items():
            if 'name' in part and not each['type'].startswith(_UNNAMED):
                script = shapes.NAMES[part['name']]
                each['properties']['name'] = f'{script} {name} {role}'
        return roles

    def _add(self, name, part):
        roles, wrap = self._roles(name, part), part.get('wrap')
        written = {
            f'{name}_{role}': self._written(name, part, roles, each)
            for role, each in roles.items()
        }
        last, file = list(written)[-1], f'{name}.yaml'
        hooks = {last: {'hooks': part['hook']}} if 'hook' in part else {}
        stack, inner = self._stack_name, f'{self._stack_name}-{name}'
        homes = [dict.fromkeys(roles, inner if wrap else stack)]
        if wrap == 'last':
            homes = [dict.fromkeys(roles, stack) | {list(roles)[-1]: inner}]
            written[name] = self._nest_alone(file, last, written.pop(last))
        elif wrap == 'remote':
            text = json.dumps(t.template(written))
            written = {name: t.resource('OS::Heat::Stack', template=text)}
            hooks = {}
        elif wrap:
            self._files[file] = json.dumps(t.template(written))
            written = {name: t.resource(file)}
        if wrap == 'group':
            is_unique = {'key', 'refer'} & set(part) or (
                part.get('nic') == 'address'
            )
            count = 1 if is_unique or len(roles) > 3 else 2
            written, hooks = (
                {name: t.group(count, file)},
                hooks and {'*': hooks},
            )
            homes = [
                dict.fromkeys(roles, f'{inner}-{n}') for n in range(count)
            ]
        self._hooks |= {name: hooks} if wrap and hooks else hooks
        self._resources |= written
        self._top[name] = list(written)
        for home in homes:
            paths = {role: f'{home[role]}/{name}_{role}' for role in roles}
            for role, each in roles.items():
                self.definitions[paths[role]] = _define(name, each, paths)

    def _written(self, name, part, roles, resource):
        """A resource as the template has it."""
        depends_on = [f'{name}_{role}' for role in resource['depends_on']]

        def change(key, value):
            if isinstance(value, dict):
                role = value['get_resource']
                target = roles[role]['properties'].get('name')
                if part.get('refer') == 'by name' and (
                    target and key in _TAKE_NAMES
                ):
                    return {'get_attr': [f'{name}_{role}', 'show', 'name']}
                return {'get_resource': f'{name}_{role}'}
            if part.get('refer') == 'by ID' and key in _CLOUDS:
                return self._find_id(_CLOUDS[key], value)
            return value

        properties = _rewrite(resource['properties'], change)
        return resource | {'properties': properties, 'depends_on': depends_on}

    def _nest_alone(self, file, name, resource):
        """The nested stack for one resource, with its references passed in."""
        passed = {}

        def change(key, value):
            if not isinstance(value, dict):
                return value
            parameter = f'given{len(passed)}'
            passed[parameter] = value
            return {'get_param': parameter}

        properties = _rewrite(resource['properties'], change)
        inner = {name: resource | {'properties': properties, 'depends_on': []}}
        self._files[file] = json.dumps(t.template(inner, passed))
        return t.resource(file, resource['depends_on'], **passed)


def _needed(roles):
    """The roles that any of these resources depends on."""
    same = {role: role for role in roles}
    return {
        x for each in roles.values() for x in _define('', each, same).needs
    }


def _define(part, resource, paths):
    def change(key, value):
        is_ref = isinstance(value, dict)
        return Ref(paths[value['get_resource']]) if is_ref else value

    properties = _rewrite(resource['properties'], change)
    needs = refs_in(properties) | {paths[x] for x in resource['depends_on']}
    return Definition(
        part,
        resource['type'],
        properties,
        resource['deletion_policy'],
        frozenset(needs),
    )

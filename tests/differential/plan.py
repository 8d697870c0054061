"""What a seed stands for: a template, an action and a fault."""

import collections
import random

from tests.cloud import proxy
from tests.cloud import templates as t

ACTIONS = ('create', 'update', 'delete')
MAKING, REMOVING = ('create', 'update'), ('delete', 'update')
# Seeds take these in turn, each at first with its first action. The first
# seven are aimed at what the plugin might guess.
FAULTS = {
    'paused engine': ACTIONS,
    'skewed clock': ACTIONS,
    'invisible server': REMOVING,
    '503 after acting': MAKING,
    'JSON 404': REMOVING,
    'maintenance page': REMOVING,
    'redirect': REMOVING,
    'outage': ('update', 'create', 'delete'),
    'one bad reply': ACTIONS,
}
_WINDOWS = {
    'JSON 404': [proxy.NO_ROUTE],
    'maintenance page': [proxy.page(200), proxy.page(404)],
    'redirect': [proxy.REDIRECT],
    'outage': [proxy.page(503), proxy.page(502), proxy.RESET],
}
_BAD_REPLIES = [
    proxy.RESET,
    proxy.LOST_REPLY,
    proxy.CUT_SHORT,
    proxy.EMPTY_200,
    proxy.refusal(409),
    proxy.refusal(429),
    proxy.page(504).after_acting(),
]
WINDOW_SECONDS = 28
# The kinds of object that are counted, by resource type.
KINDS = {
    'OS::Nova::Server': 'server',
    'OS::Cinder::Volume': 'volume',
    'OS::Cinder::VolumeAttachment': 'attachment',
    'OS::Neutron::Net': 'network',
    'OS::Neutron::Subnet': 'subnet',
    'OS::Neutron::Port': 'port',
}
# The service that makes each, and how the path of that POST ends.
_POSTS = {
    'server': ('nova', 'servers'),
    'volume': ('cinder', 'volumes'),
    'attachment': ('nova', 'os-volume_attachments'),
    'network': ('neutron', 'networks'),
    'subnet': ('neutron', 'subnets'),
    'port': ('neutron', 'ports'),
}


def _volume(name):
    return {f'{name}-volume': t.volume()}


def _attached(name):
    return _volume(name) | {
        f'{name}-server': t.server(),
        f'{name}-attachment': t.attachment(f'{name}-server', f'{name}-volume'),
    }


def _network(name):
    return {f'{name}-net': t.resource('OS::Neutron::Net')}


def _port(name):
    net, subnet = f'{name}-net', f'{name}-subnet'
    return _network(name) | {
        subnet: t.resource(
            'OS::Neutron::Subnet',
            network=t.ref(net),
            cidr='198.51.100.0/24',
            enable_dhcp=False,
        ),
        f'{name}-port': t.resource(
            'OS::Neutron::Port', [subnet], network=t.ref(net)
        ),
    }


def _server_on_port(name):
    networks = [{'port': t.ref(f'{name}-port')}]
    return _port(name) | {f'{name}-server': t.server(networks=networks)}


class Part:
    """A few resources whose names all start with the part's own."""

    def __init__(self, name, dice):
        shapes = (_volume, _attached, _network, _port, _server_on_port)
        shape = dice.choice(shapes)
        wrapping = dice.choice(('plain', 'plain', 'nested', 'group'))
        inner, file = shape(name), f'{name}.yaml'
        copies = 2 if wrapping == 'group' and len(inner) == 1 else 1
        self.label = f'{wrapping} {shape.__name__[1:]}'
        self.files = {file: t.template(inner)}
        self.resources = {
            'plain': inner,
            'nested': {name: t.resource(file)},
            'group': {name: t.group(copies, file)},
        }[wrapping]
        self.objects = collections.Counter(
            [KINDS[each['type']] for each in inner.values()] * copies
        )


class Plan:
    """An update keeps one part, removes one and adds one."""

    def __init__(self, seed):
        dice = random.Random(seed)
        lap, turn = divmod(seed, len(FAULTS))
        self.seed = seed
        self.fault = list(FAULTS)[turn]
        actions = FAULTS[self.fault]
        self.action = dice.choice(actions) if lap else actions[0]
        on_engine = self.fault in ('paused engine', 'skewed clock')
        self.rollback = dice.random() < 0.5 or (on_engine and not lap)
        kept, old, new = (Part(name, dice) for name in ('kept', 'old', 'new'))
        self.files = kept.files | old.files | new.files
        self.before, self.after = {
            'create': ([], [kept, new]),
            'update': ([kept, old], [kept, new]),
            'delete': ([kept, old], []),
        }[self.action]

        # Aim at a call that the action must make on either side.
        making = self.action == 'create' or (
            self.action == 'update' and actions != REMOVING
        )
        kind = dice.choice(sorted((new if making else old).objects))
        service, path = _POSTS[kind]
        self.pattern = self.reply = None
        self.lasts = self.fault in _WINDOWS
        if self.lasts:
            self.pattern = service
            self.reply = dice.choice(_WINDOWS[self.fault])
        elif self.fault in ('503 after acting', 'one bad reply'):
            self.pattern = f'{service} DELETE .*/{path}/'
            if making:
                self.pattern = f'{service} POST .*/{path}$'
            self.reply = proxy.page(503).after_acting()
            if self.fault == 'one bad reply':
                self.reply = dice.choice(_BAD_REPLIES)

    def __str__(self):
        parts = dict.fromkeys(self.before + self.after)
        aim = f' at "{self.pattern}"' if self.pattern else ''
        return (
            f'seed {self.seed}, {self.fault}{aim}: {self.action} of '
            f'{", ".join(part.label for part in parts)}'
            + ' with rollback'
            * self.rollback
        )


def resources(parts):
    return {name: r for part in parts for name, r in part.resources.items()}


def objects(parts):
    return sum((part.objects for part in set(parts)), collections.Counter())

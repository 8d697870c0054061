"""Loading, and the promise that types look unchanged."""

import pathlib

import fixtures
from heat.engine import clients, resources
from heat.tests import common, utils
from oslo_config import cfg

import heat_fixes.resources
from heat_fixes import errors, loader, opts
from heat_fixes.clients import backend
from heat_fixes.clients.http import session
from heat_fixes.kinds import blockers
from heat_fixes.text import command
from tests import heat_case


class SiteBackend(clients.OpenStackClients):
    def site_method(self):
        return 'kept'


class Loader(common.HeatTestCase):
    def setUp(self):
        self.useFixture(heat_case.Plugin())
        super().setUp()

    def refuses(self, words):
        error = self.assertRaises(errors.BadConfiguration, loader.load)
        self.assertIn(words, str(error))

    def test_types_are_registered_and_look_like_heats(self):
        for name, ours in heat_fixes.resources.all_types().items():
            self.assertIs(ours, resources.global_env().get_class(name))
            stock = ours.__bases__[-1]
            self.assertEqual(stock.getdoc(), ours.getdoc())
            for part in (
                'properties_schema',
                'attributes_schema',
                'support_status',
                'default_client_name',
                'entity',
            ):
                self.assertIs(getattr(stock, part), getattr(ours, part))

    def test_the_backend_is_the_default(self):
        context = utils.dummy_context()
        self.assertIs(backend.Clients, type(context.clients))
        self.assertIsInstance(context.keystone_session, session.Session)

    def test_an_operators_backend_is_extended(self):
        cfg.CONF.set_override('cloud_backend', f'{__name__}.SiteBackend')
        loader.load()
        loader.load()
        context = utils.dummy_context()
        self.assertEqual('kept', context.clients.site_method())
        self.assertIsInstance(context.clients, backend.Clients)

    def test_a_backend_that_cannot_be_extended(self):
        for name in ('no.such.Backend', 'builtins.dict', 'os.getcwd', 'word'):
            cfg.CONF.set_override('cloud_backend', name)
            self.refuses(f'cloud_backend = {name}')

    def read(self, text):
        path = self.useFixture(fixtures.TempDir()).join('heat.conf')
        pathlib.Path(path).write_text(f'[heat_fixes]\n{text}\n')
        conf = cfg.ConfigOpts()
        conf.register_opts(opts.OPTS, opts.GROUP)
        conf(['--config-file', path])
        return conf.heat_fixes

    def test_an_option_that_is_left_empty_has_its_default(self):
        for option in opts.OPTS:
            for empty in ('', '""', "' '"):
                value = self.read(f'{option.name} = {empty}')[option.name]
                self.assertEqual(option.default, value, option.name)

    def test_names_are_taken_in_any_case(self):
        given = self.read(
            'disabled_guards = Pacing, WATCHDOG\nunreadable_on_delete = Fail'
        )
        self.assertEqual(['pacing', 'watchdog'], given.disabled_guards)
        self.assertEqual('fail', given.unreadable_on_delete)

    def test_nan_is_no_number(self):
        given = self.read('leaf_interval = nan')
        self.assertRaises(ValueError, getattr, given, 'leaf_interval')

    def test_a_project_name_is_not_a_service_type(self):
        cfg.CONF.set_override('assume_gone_when_down', 'octavia', opts.GROUP)
        self.refuses('assume_gone_when_down')

    def test_outside_text_is_inert(self):
        hostile = 'a"; $(x) `y`\n\x1b[2J<b>' + 'z' * 999
        text = str(blockers.Blocker('port', hostile, hostile))
        text += command('port', 'show', hostile)[1:-1]
        self.assertNotRegex(text, '[$`\n\x1b<";]')
        self.assertLess(len(text), 400)

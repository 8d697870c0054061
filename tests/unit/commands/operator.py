"""Runs ``heat-fixes`` in this process, on the fake's database and engine."""

import contextlib
import io
import json
import logging
import os

from heat.common import messaging
from heat.engine import notification
from oslo_config import cfg

from heat_fixes.commands import cli
from tests.fake import watched


class OperatorCase(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.notify = self.patchobject(notification, 'notify')
        self.messaging_setup = self.patchobject(messaging, 'setup')

    def report(self, *words):
        """Return the output, and set ``status`` and ``errors``."""
        # The command is to use the test's options, and its open database.
        self.patchobject(cfg.ConfigOpts, '__call__')
        self.configure('database', connection=f'sqlite:///{os.devnull}')
        self.patchobject(logging, 'disable')
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            self.status = cli.main(words)
        self.errors = errors.getvalue()
        text = out.getvalue()
        return json.loads(text) if '--json' in words else text

    def sent(self, what):
        calls = [each.args for each in self.notify.call_args_list]
        return [each[3] for each in calls if each[1] == f'heat_fixes.{what}']

"""The model of a volume keeps the contract of the real services."""

import unittest

from heat_fixes.clients import volumes
from tests import contract
from tests.model import VOLUME, Model


class ModelKeepsTheContract(contract.Volumes, unittest.TestCase):
    server, volume = 'a', VOLUME

    def setUp(self):
        self.api = Model()
        self.finish = self.api.finish

    def refuse_one_detach(self):
        self.api.guest_refusals = 1

    def lock(self):
        self.api.servers['a'] = volumes.Server('active', locked=True)

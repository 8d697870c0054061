"""Whether a request is tried again, on both sides of each limit."""

import unittest

from heat_fixes.clients.http import retry
from heat_fixes.clients.http.classify import Verdict


class RetryDecisions(unittest.TestCase):
    def decide(self, verdict, now, down=False):
        tries = retry.Tries(5, verdict, down, False, 0, 5)
        return retry.decide(tries, retry.Limits(300, 1000), now).name

    def test_a_services_own_error_is_retried_for_50_seconds(self):
        self.assertEqual('RETRY', self.decide(Verdict.FAULT, 49))
        self.assertEqual('FAIL', self.decide(Verdict.FAULT, 50))

    def test_lost_replies_are_confirmed_only_if_the_service_is_down(self):
        self.assertEqual('RETRY', self.decide(Verdict.LOST, 299, down=True))
        self.assertEqual('CONFIRMED', self.decide(Verdict.LOST, 300, True))
        self.assertEqual('FAIL', self.decide(Verdict.LOST, 300))

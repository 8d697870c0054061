"""A short storm. The benchmark runs a long one."""

from tests.benchmark import storm
from tests.functional import base


class Storm(base.Scenario):
    def test_deletes_finish_under_random_faults_and_expiring_tokens(self):
        self.use_own_heat()
        result = storm.run(
            self.cloud,
            self.heat,
            'delete',
            4,
            seed=7,
            template=storm.small,
            expiring=True,
        )
        self.assertEqual([], result.problems)
        self.assertGreater(result.faults, 0)
        self.assertEqual([], result.failures)

"""A short storm. The benchmark runs a long one."""

from tests.benchmark import storm
from tests.functional import base


class Storm(base.Scenario):
    def storm(self, action, **how):
        self.use_own_heat()
        result = storm.run(
            self.cloud,
            self.heat,
            action,
            4,
            seed=7,
            template=storm.small,
            **how,
        )
        self.assertEqual([], result.problems)
        self.assertGreater(result.faults, 0)
        return result

    def test_delete_with_expiring_tokens(self):
        self.assertEqual([], self.storm('delete', expiring=True).failures)

    @base.extra
    def test_update(self):
        self.assertEqual([], self.storm('update').failures)

    @base.extra
    def test_create(self):
        self.assertEqual([], self.storm('create').failures)

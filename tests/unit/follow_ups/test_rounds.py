"""How the engines share the follow-ups, and what a round costs."""

from heat_fixes.follow_ups import rounds, store, visit
from tests.cloud import templates as t
from tests.fake import followed, wire


class RoundsOfFollowUps(followed.FollowedCase):
    def test_two_engines_at_one_follow_up_send_one_delete(self):
        self.assumed_gone()
        self.clock.sleep(10)
        since = self.clock.now
        self.patchobject(store, 'claim_round', return_value=True)
        other = wire.Then(function=lambda: rounds.run(self.engine.service))
        self.fault('cinder GET .*/snapshots', other)
        self.all_goes()
        self.assertEqual(1, len(self.me.calls('cinder DELETE', since)))

    def test_only_one_engine_can_claim_a_round(self):
        self.assumed_gone()
        self.assertEqual([True, False], [store.claim_round(10) for _ in 'ab'])

    def test_a_service_that_is_down_is_asked_once_in_a_round(self):
        for _ in range(3):
            self.assumed_gone(
                {'all': t.group(2, 'OS::Cinder::Volume', size=1)}
            )
        self.away('cinder')
        since = self.clock.now
        self.follow_up(10)
        self.assertEqual(1, len(self.me.calls('cinder', since)))

    def test_objects_that_stay_unreadable_do_not_starve_another(self):
        stack = self.assumed_gone(
            {'all': t.group(20, 'OS::Cinder::Volume', size=1)}
        )
        broken = '|'.join(x.object_id for x in store.of_stack(stack.id))
        self.assumed_gone()
        self.away(f'cinder .*({broken})')
        self.follow_up(60)
        self.assertEqual(20, self.holdings()['volumes'])

    def test_with_no_follow_ups_a_round_makes_no_call(self):
        self.deletes_cleanly(self.create({'volume': t.volume()}))
        visited = self.patchobject(visit, 'run')
        since = self.clock.now + 1
        self.follow_up()
        self.assertEqual(
            ([], 0), (self.me.calls('', since), visited.call_count)
        )

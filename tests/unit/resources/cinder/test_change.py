"""A resize and a retype are judged by what the volume then shows."""

import functools

from heat_fixes import compat, database
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import cinder, watched
from tests.unit.resources.cinder.volume_cases import VolumeCase

ACTION = 'cinder POST .*/action'
# A query for the events of every stack.
EVENTS = compat.database('models').Event.__table__.select()


class Retypes(VolumeCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(
            {'volume': t.volume(deletion_policy='Snapshot')}
        )

    def update(self, **changes):
        volume = t.volume(deletion_policy='Snapshot', **changes)
        return self.stack.update({'volume': volume})

    def has(self, **fields):
        volume = self.only_volume(self.stack)
        self.assertEqual(fields, {key: volume[key] for key in fields})

    def test_a_retype_that_cinder_drops_fails_soon_and_can_be_undone(self):
        began = self.clock.now
        self.fails(self.update(volume_type='nowhere'), 'left it as default')
        self.assertLess(self.clock.now - began, 15)
        self.completes(self.update())
        self.has(volume_type='default', status='available')

    def test_a_retype_has_ended_before_the_next_step_begins(self):
        self.completes(self.update(volume_type='gold', read_only=True, size=2))
        self.has(volume_type='gold', size=2, status='available')

    def test_a_type_may_be_given_by_its_id(self):
        self.completes(self.update(volume_type=cinder.TYPE_IDS['gold']))
        self.has(volume_type='gold')

    def test_a_volume_that_was_retyped_by_hand_is_not_retyped_again(self):
        self.cloud.cinder.find('volume')[0]['volume_type'] = 'nowhere'
        self.completes(self.update(volume_type='nowhere'))
        self.assertEqual([], self.me.calls(ACTION))

    def test_a_retype_is_repeated_only_if_it_did_not_arrive(self):
        self.fault(ACTION, proxy.RESET)
        self.fault(ACTION, proxy.LOST_REPLY)
        self.completes(self.update(volume_type='gold'))
        self.has(volume_type='gold')
        self.assertEqual(2, len(self.me.calls(ACTION)))

    def test_the_final_backup_is_made_after_a_retype_was_refused(self):
        self.fault(ACTION, proxy.refusal(403))
        self.fails(self.update(volume_type='gold'))
        self.deletes_cleanly(self.stack, {'backups': 1})

    def test_no_backup_is_tried_of_a_volume_that_an_update_left_in_error(self):
        self.fault(ACTION, proxy.refusal(403))
        self.fails(self.update(volume_type='gold'))
        self.cloud.cinder.states[self.stack['volume']].status = 'error'
        self.deletes_cleanly(self.stack)


class DroppedChangesThatCouldCostAVolume(VolumeCase):
    def scaling_group(self, member, **more):
        return {
            'group': t.resource(
                'OS::Heat::AutoScalingGroup',
                min_size=1,
                max_size=3,
                resource=member,
                rolling_updates={'max_batch_size': 2},
                **more,
            )
        }

    def test_a_scaling_group_keeps_its_members_and_has_an_event(self):
        inner = {'volume': t.volume(volume_type={'get_param': 'volume_type'})}
        files = {'inner.yaml': t.template(inner, ['volume_type'])}
        for member in (t.volume, functools.partial(t.resource, 'inner.yaml')):
            old = member(volume_type='default')
            stack = self.create(
                self.scaling_group(old, desired_capacity=2), files=files
            )
            new = self.scaling_group(member(volume_type='nowhere'))
            self.completes(
                stack.update(new, files=files, disable_rollback=False)
            )
            self.assertEqual(2, self.holdings()['volumes'])
            self.assertIn('left it as default', str(database.rows(EVENTS)))
            self.deletes_cleanly(stack)

    def test_a_dropped_retype_leaves_a_state_that_stock_heat_backs_up(self):
        stack = self.create({'volume': t.volume(deletion_policy='Snapshot')})
        wanted = t.volume(deletion_policy='Snapshot', volume_type='nowhere')
        for _ in range(2):
            self.fails(stack.update({'volume': wanted}), 'left it as')
            self.assertEqual('COMPLETE', stack.row('volume').status)
        self.deletes_cleanly(stack, {'backups': 1})

    def test_a_retain_policy_that_came_with_the_change_holds(self):
        def both(policy, **change):
            return {
                'volume': t.volume(deletion_policy=policy, **change),
                'later': t.volume(
                    deletion_policy=policy, depends_on=['volume']
                ),
            }

        stack = self.create(both('Delete'))
        self.completes(stack.update(both('Retain', volume_type='nowhere')))
        self.deletes_cleanly(stack, {'volumes': 2})


class DroppedChangesInALegacyStack(DroppedChangesThatCouldCostAVolume):
    convergence = False


class Resizes(VolumeCase):
    def test_a_resize_that_cinder_drops_fails_in_cinders_words(self):
        stack = self.create({'volume': t.volume()})
        self.cloud.cinder.free_gigabytes = 1
        self.fails(
            stack.update({'volume': t.volume(size=2)}), cinder.NO_BACK_END
        )
        self.cloud.cinder.free_gigabytes = 2
        self.completes(stack.update({'volume': t.volume(size=2)}))
        self.assertEqual(2, self.only_volume(stack)['size'])

    def test_a_volume_that_a_resize_has_left_in_error_fails_at_once(self):
        stack = self.create({'volume': t.volume()})
        self.cloud.cinder.states[stack['volume']].status = 'error_extending'
        self.fails(
            stack.update({'volume': t.volume(size=2)}), 'error_extending'
        )

    def test_a_resize_waits_for_a_volume_that_is_busy(self):
        stack = self.create({'volume': t.volume()})
        self.me.api.post(
            'cinder', '/backups', backup={'volume_id': stack['volume']}
        )
        self.completes(stack.update({'volume': t.volume(size=2)}))
        self.assertEqual(2, self.only_volume(stack)['size'])


class ResumedResizes(watched.WatchedCase):
    def test_a_volume_is_attached_again_after_its_resize_was_dropped(self):
        stack = self.create(t.attached())
        self.cloud.cinder.free_gigabytes = 0
        self.die_in(ACTION)
        changed = {'volume': t.volume(size=2, read_only=True)}
        self.fails(stack.update(t.attached() | changed))
        self.assertEqual(
            'in-use', self.cloud.cinder.states[stack['volume']].status
        )

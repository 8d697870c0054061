"""A volume's create or restore makes exactly one volume."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, wire
from tests.unit.clients.http.scripted import REFUSED
from tests.unit.resources.cinder.volume_cases import VolumeCase

CREATE = 'cinder POST .*/volumes$'
RESTORE = 'cinder POST .*/restore'


class VolumeCreates(VolumeCase):
    def test_a_lost_reply_is_not_followed_by_a_second_request(self):
        self.fault(CREATE, proxy.LOST_REPLY)
        volume = t.volume(name=' data ', metadata={'a': 'b'})
        stack = self.create({'volume': volume})
        self.assertEqual({'a': 'b'}, self.only_volume(stack)['metadata'])
        self.assertEqual(1, len(self.me.calls(CREATE)))

    def test_a_lost_request_does_not_adopt_a_volume_of_the_same_name(self):
        other = self.me.new_volume(name='data')
        self.fault(CREATE, proxy.RESET)
        stack = self.create({'volume': t.volume(name='data')})
        self.assertNotEqual(other, stack['volume'])
        self.deletes_cleanly(stack, {'volumes': 1})

    def test_a_request_that_lands_within_ten_seconds_is_not_repeated(self):
        self.fault(CREATE, proxy.late(9))
        self.only_volume(self.create({'volume': t.volume()}))
        self.assertEqual(1, len(self.me.calls(CREATE)))

    def test_the_duplicate_from_a_request_that_lands_later_is_deleted(self):
        self.fault(CREATE, proxy.late(11))
        self.only_volume(self.create({'volume': t.volume()}))
        self.assertEqual(2, len(self.me.calls(CREATE)))

    def test_cinders_own_lasting_500_fails_the_create(self):
        self.fault(CREATE, proxy.own_error(500, 'broken'), case.ALWAYS)
        began = self.clock.now
        stack = self.fails(self.start({'volume': t.volume()}), '500')
        self.assertLess(self.clock.now - began, 300)
        self.deletes_cleanly(stack)

    def test_after_a_refused_create_the_delete_does_not_call_cinder(self):
        stack = self.start({'volume': t.volume(size=1001)})
        self.fails(stack, 'Quota')
        calls = self.me.calls('cinder')
        self.deletes_cleanly(stack)
        self.assertEqual(calls, self.me.calls('cinder'))

    def test_a_create_that_never_connected_is_deleted_without_cinder(self):
        def refuse(call):
            raise REFUSED

        self.create({'volume': t.volume()})
        self.fault('cinder', refuse, case.ALWAYS)
        stack = self.fails(self.start({'volume': t.volume()}, timeout_mins=2))
        self.completes(stack.delete())
        stack = self.start({'volume': t.volume()})
        self.assertEqual('CREATE_IN_PROGRESS', stack.wait(30))
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['volumes'])

    def test_a_lost_request_is_searched_for_even_after_a_refusal(self):
        self.fault(CREATE, proxy.late(30))
        self.fault(CREATE, proxy.refusal(403))
        stack = self.fails(self.start({'volume': t.volume()}))
        self.clock.sleep(30)
        self.assertEqual(1, self.holdings()['volumes'])
        self.deletes_cleanly(stack)

    def test_a_marker_that_policy_protects_does_not_fail_the_create(self):
        self.fault('cinder DELETE .*/metadata/', proxy.refusal(403))
        stack = self.create({'volume': t.volume()})
        self.assertEqual('available', self.only_volume(stack)['status'])

    def restored(self):
        volume = t.volume(backup_id=self.backup(), name='data')
        del volume['properties']['size']
        return self.create({'volume': volume})

    def test_a_restore_whose_reply_is_lost_is_not_repeated(self):
        self.fault(RESTORE, proxy.LOST_REPLY)
        self.assertEqual('data', self.only_volume(self.restored())['name'])
        self.assertEqual(1, len(self.me.calls(RESTORE)))

    def test_a_restore_that_is_slow_to_show_its_backup_is_awaited(self):
        def dawdle():
            (state,) = self.cloud.cinder.states.values()
            (volume,) = self.cloud.cinder.find('volume')
            self.clock.sleep(3)
            self.clock.after(120, volume.update, dict(volume))
            self.clock.after(120, setattr, state, 'status', 'available')
            volume['metadata'], state.status = {}, 'creating'

        self.fault(RESTORE, wire.Then(function=dawdle, status=504))
        self.only_volume(self.restored())
        self.assertEqual(1, len(self.me.calls(RESTORE)))

    def test_a_restore_that_left_a_blank_volume_is_repeated(self):
        def abandon():
            (state,) = self.cloud.cinder.states.values()
            (volume,) = self.cloud.cinder.find('volume')
            self.clock.sleep(3)
            volume['metadata'] = {}
            self.assertEqual('available', state.status)

        self.fault(RESTORE, wire.Then(function=abandon, status=504))
        volume = self.only_volume(self.restored())
        self.assertIn('src_backup_id', volume['metadata'])

"""A failure is given in the words of Cinder's message about it."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import cinder
from tests.unit.resources.cinder.volume_cases import VolumeCase

NOWHERE = {'volume': t.volume(volume_type='nowhere')}


class CindersOwnWords(VolumeCase):
    def test_a_create_with_no_back_end_gives_cinders_cause(self):
        stack = self.fails(self.start(NOWHERE), cinder.NO_BACK_END)
        self.assertNotIn('Unknown', stack.reason)
        self.deletes_cleanly(stack)

    def test_the_cause_is_found_though_cinders_clock_is_slow(self):
        self.cloud.cinder.skew = -600
        self.fails(self.start(NOWHERE), cinder.NO_BACK_END)

    def test_the_failure_stays_heats_own_if_policy_hides_the_messages(self):
        hidden = proxy.own_error(403, 'Policy does not allow that.')
        self.fault('cinder GET .*/messages', hidden, 99)
        self.fails(self.start(NOWHERE), 'status error due to "Unknown"')

    def test_a_message_about_an_earlier_action_is_not_quoted(self):
        stack = self.create({'volume': t.volume()})
        self.cloud.cinder.tell(stack['volume'], 'long ago')
        self.clock.sleep(10)
        self.assertNotIn('long ago', self.fails(stack.update(NOWHERE)).reason)

    def test_a_final_backup_that_fails_gives_the_cause_and_keeps_the_data(
        self,
    ):
        stack = self.create({'volume': t.volume(deletion_policy='Snapshot')})

        def fail(call):
            (backup,) = self.cloud.cinder.find('backup')
            backup['status'] = 'error'
            self.cloud.cinder.tell(backup['id'], 'the backup service is down')

        self.fault('cinder GET .*/backups/[0-9a-f]{8}', fail)
        self.fails(stack.delete(), 'the backup service is down')
        self.only_volume(stack)

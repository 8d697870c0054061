"""What the state machines rely on, tested on the model and the real services.

A subclass gives ``api``, ``server``, ``volume``, ``finish()`` (let the compute
host end its work), ``refuse_one_detach()`` and ``lock()``.
"""

from heat_fixes.clients.volumes import GONE, Outcome


class Contract:
    def attach(self):
        return self.api.attach(self.server, self.volume, None).outcome

    def detach(self):
        return self.api.detach(self.server, self.volume)

    def state(self):
        volume = self.api.volume(self.volume)
        mapped = self.api.is_mapped(self.server, self.volume)
        return volume.status, list(volume.attachments), mapped

    def attached(self):
        self.assertEqual(Outcome.ACCEPTED, self.attach())
        self.finish()
        self.assertEqual(('in-use', [self.server], True), self.state())

    def test_an_attach_shows_at_once_and_a_second_is_refused(self):
        self.attach()
        self.assertNotEqual('available', self.state()[0])
        self.assertEqual(
            [self.server], list(self.api.reservations(self.volume))
        )
        self.assertTrue(self.state()[2])
        self.assertEqual(Outcome.INVALID, self.attach())

    def test_a_detach_shows_at_once_and_a_second_is_refused(self):
        self.attached()
        self.assertEqual(Outcome.ACCEPTED, self.detach().outcome)
        self.assertEqual(('detaching', [self.server], True), self.state())
        self.assertEqual(Outcome.INVALID, self.detach().outcome)
        self.assertTrue(self.api.is_detaching(self.server))
        self.finish()
        self.assertFalse(self.api.is_detaching(self.server))
        self.assertEqual(('available', [], False), self.state())
        self.assertEqual(Outcome.NOT_FOUND, self.detach().outcome)

    def test_a_refused_detach_is_rolled_back_and_recorded(self):
        self.attached()
        self.refuse_one_detach()
        request_id = self.detach().request_id
        self.finish()
        self.assertEqual(('in-use', [self.server], True), self.state())
        self.assertEqual(
            'Error', self.api.detach_result(self.server, request_id)
        )

    def test_a_locked_server_is_a_conflict(self):
        self.lock()
        self.assertEqual(Outcome.CONFLICT, self.attach())
        self.assertTrue(self.api.server(self.server).locked)

    def test_an_attachment_in_use_is_safe_from_deletes(self):
        self.attached()
        (attachment,) = self.api.volume(self.volume).attachments.values()
        answer = self.api.delete_attachment(attachment.id)
        self.assertEqual(Outcome.CONFLICT, answer.outcome)
        self.assertEqual(Outcome.INVALID, self.api.delete(self.volume).outcome)

    def test_a_free_volume_is_deleted(self):
        self.assertEqual(
            Outcome.ACCEPTED, self.api.delete(self.volume).outcome
        )
        self.finish()
        self.assertEqual(GONE, self.api.volume(self.volume).status)

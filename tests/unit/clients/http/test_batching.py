"""One list of volumes answers the polls of many resources."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case


class SharedVolumeLists(case.StackCase):
    def create_many(self):
        return self.create({f'v{n}': t.volume() for n in range(12)})

    def test_one_list_answers_the_polls_of_many_volumes(self):
        self.create_many()
        self.assertLess(len(self.me.calls('cinder GET .*/volumes/')), 30)
        self.assertTrue(self.me.calls('cinder GET .*/detail'))

    def test_a_shared_list_always_has_a_limit(self):
        self.create_many()
        for call in self.me.calls('cinder GET .*/detail'):
            self.assertRegex(call.path, r'limit=\d\d$')

    def test_a_volume_that_a_list_lacks_is_not_taken_as_gone(self):
        stack = self.create_many()
        empty = proxy.Fault(200, b'{"volumes": []}')
        self.fault('cinder GET .*/detail', empty, case.ALWAYS)
        self.deletes_cleanly(stack)

    def test_a_list_that_fails_is_given_up_and_fails_no_stack(self):
        self.fault('cinder GET .*/detail', proxy.page(503), case.ALWAYS)
        self.deletes_cleanly(self.create_many())
        self.assertLessEqual(len(self.me.calls('cinder GET .*/detail')), 2)

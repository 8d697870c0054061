"""An update does not look up again what an existing resource keeps."""

from heat.common import exception

from tests.cloud import templates as t
from tests.fake import watched


class UpdatesAfterAnImageIsRetired(watched.WatchedCase):
    def retire(self, resources, **arguments):
        stack = self.create(resources, **arguments)
        self.cloud.glance.objects['image'].clear()
        self.addCleanup(
            lambda: self.assertEqual([], self.me.calls('nova DELETE'))
        )
        return stack

    def test_an_unrelated_change_completes_and_keeps_the_server(self):
        resources = t.only(t.cluster(), 'server0')
        stack = self.retire(resources)
        self.completes(stack.update(resources | {'n': t.nothing()}))

    def test_an_unrelated_change_keeps_a_server_in_a_group(self):
        group = t.group(1, 'OS::Nova::Server', **t.server()['properties'])
        stack = self.retire({'all': group})
        self.completes(stack.update({'all': group, 'n': t.nothing()}))

    def test_a_new_server_or_a_replacement_fails_validation(self):
        stack = self.retire({'server': t.server()})
        for resources in (
            {'server': t.server(), 'second': t.server()},
            {'server': t.server(user_data='new')},
            {'server': t.server(image='other')},
        ):
            self.assertRaises(
                exception.StackValidationFailed, stack.update, resources
            )

    def test_a_replacement_that_shows_only_later_fails_and_takes_nothing(self):
        def resources(text):
            user_data = {'get_attr': ['text', 'value']}
            server = t.server(
                user_data=user_data, networks=[{'network': 'shared'}]
            )
            return {'text': t.value(text), 'server': server}

        self.fails(self.retire(resources('a')).update(resources('b')), 'tiny')

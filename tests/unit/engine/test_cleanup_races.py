"""A cleanup that another has overtaken does not fail the stack."""

from heat.common import exception
from heat.engine import check_resource
from heat.objects import resource as resource_objects

from tests.cloud import templates as t
from tests.fake import case


class OvertakenCleanups(case.StackCase):
    def update(self, error, purged):
        stack = self.create({'a': t.pause(), 'b': t.pause()})
        clean_up = check_resource.check_resource_cleanup

        def overtaken(created, *args):
            clean_up(created, *args)
            if created.name == 'b':
                if purged:
                    resource_objects.Resource.delete(
                        created.context, created.id
                    )
                raise error

        self.patchobject(
            check_resource, 'check_resource_cleanup', new=overtaken
        )
        return stack.update({'a': t.pause()})

    def test_a_cleanup_whose_row_another_has_removed_counts_as_done(self):
        self.completes(self.update(exception.UpdateInProgress('b'), True))

    def test_any_other_not_found_in_a_cleanup_fails_the_stack(self):
        self.fails(self.update(exception.NotFound('no x'), False), 'no x')

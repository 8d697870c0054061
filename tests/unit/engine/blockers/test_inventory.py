"""The engine's full list of a stack's resources."""

from heat.common import exception

from heat_fixes.kinds.blockers import INVENTORY
from tests.cloud import templates as t
from tests.fake import case, cloud


class Inventory(case.StackCase):
    def listed(self, stack, **filters):
        identity = stack.call('identify_stack', stack_name=stack.name)
        return stack.call(
            'list_stack_resources', stack_identity=identity, filters=filters
        )

    def test_it_shows_no_id_from_the_properties_but_the_stacks_own(self):
        secret = '01234567-89ab-cdef-0123-456789abcdef'
        stack = self.create(
            t.network() | {'n': t.value([secret, t.ref('net')])}
        )
        rows = self.listed(stack, type=INVENTORY)
        (row,) = (each for each in rows if each['resource_name'] == 'n')
        self.assertIn(stack['net'], row[INVENTORY]['refers_to'])
        self.assertNotIn(secret, str(rows))

    def test_any_other_list_is_heats_own(self):
        (row,) = self.listed(self.create(t.network()), type='OS::Neutron::Net')
        self.assertIn('required_by', row)
        self.assertNotIn(INVENTORY, row)

    def test_another_project_does_not_find_the_stack(self):
        stack = self.create(t.network())
        identity = stack.call('identify_stack', stack_name=stack.name)
        stack.api = cloud.Tenant(self.cloud).api
        self.assertRaises(
            exception.EntityNotFound,
            stack.call,
            'list_stack_resources',
            stack_identity=identity,
            filters={'type': INVENTORY},
        )

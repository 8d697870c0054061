"""A leftover is reported where the tenant can still see it."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import ProbedCase


class LeftoversOfANestedStack(ProbedCase):
    def test_an_assumption_in_a_nested_stack_is_an_event_of_the_root(self):
        stack = self.create({'all': t.group(1, 'OS::Neutron::Net')})
        network = stack['0']
        self.fault(
            f'neutron .*/networks/{network}', proxy.EMPTY_200, case.ALWAYS
        )
        self.deletes_cleanly(stack, leaving={'networks': 1, 'trusts': 1})
        self.assertTrue(
            stack.events(f'Assumed gone: OS::Neutron::Net {network}')
        )

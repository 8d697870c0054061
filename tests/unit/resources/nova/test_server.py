"""The delete of an ``OS::Nova::Server`` and of the ports that Heat made."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

BOOT = 'nova POST .*/servers$'


class ServerDeletes(case.StackCase):
    def lose_the_reply(self, resources):
        self.fault(BOOT, proxy.LOST_REPLY)
        stack = self.start(resources)
        stack.wait()
        self.assertEqual(1, self.holdings()['servers'])
        return stack

    def test_a_lost_server_is_deleted_and_one_with_a_like_name_is_not(self):
        stack = self.lose_the_reply({'server': t.server()})
        (lost,) = self.cloud.nova.find('server')
        other = self.me.new_server()
        self.cloud.nova.objects['server'][other]['name'] = lost['name'] + '2'
        self.deletes_cleanly(stack, {'servers': 1})
        self.assertTrue(self.me.server(other))

    def test_a_lost_server_whose_name_reads_as_a_pattern_is_deleted(self):
        self.deletes_cleanly(self.lose_the_reply({'a+b[0]': t.server()}))

    def test_an_outside_server_with_the_templates_name_is_kept(self):
        other = self.me.new_server()
        self.fault(BOOT, proxy.RESET)
        stack = self.start({'server': t.server(name='outside')})
        stack.wait()
        self.deletes_cleanly(stack, {'servers': 1})
        self.assertTrue(self.me.server(other))

    def test_the_ports_of_a_server_that_has_gone_are_deleted(self):
        server = t.server(networks=[{'subnet': 'shared'}])
        stack = self.create({'server': server})
        self.me.delete_server(stack['server'])
        self.assertEqual(1, self.holdings()['ports'])
        self.deletes_cleanly(stack)

    def test_a_port_that_policy_protects_goes_after_its_server(self):
        def policy(call):
            held = self.cloud.nova.find('server')
            return proxy.own_error(403, 'delete_port') if held else None

        server = t.server(networks=[{'subnet': 'shared'}])
        stack = self.create({'server': server})
        self.fault('neutron DELETE .*/ports/', policy, case.ALWAYS)
        self.deletes_cleanly(stack)


class PortsThatHeatMadeForAServer(case.StackCase):
    def test_a_port_that_neutron_keeps_is_deleted_by_the_next_delete(self):
        stack = self.create({'s': t.server(networks=[{'subnet': 'shared'}])})
        refusal = self.fault('neutron DELETE', proxy.refusal(403), case.ALWAYS)
        self.fails(stack.delete())
        refusal.end()
        self.deletes_cleanly(stack)

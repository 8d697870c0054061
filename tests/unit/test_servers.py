"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import case

BOOT = 'nova POST /v2.1/servers$'


class Servers(case.StackCase):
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

    def test_a_lost_server_whose_name_reads_as_a_pattern(self):
        self.deletes_cleanly(self.lose_the_reply({'a+b[0]': t.server()}))

    def test_a_name_from_the_template_proves_nothing(self):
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


class Instances(case.StackCase):
    def instance(self, **more):
        usual = {'ImageId': 'tiny', 'InstanceType': 'tiny'}
        return {'server': t.resource('AWS::EC2::Instance', **usual | more)}

    def test_a_refused_attach_is_sent_again(self):
        volume = self.me.new_volume()
        self.fault(tenant.ATTACH, proxy.refusal(409))
        disks = [{'Device': '/dev/vdb', 'VolumeId': volume}]
        (subnet,) = self.cloud.neutron.find('subnet', name='shared')
        stack = self.create(
            self.instance(Volumes=disks, SubnetId=subnet['id'])
        )
        self.assertEqual({stack['server']}, self.me.servers_of(volume))
        self.deletes_cleanly(stack, {'volumes': 1})

    def test_a_port_that_must_outlive_its_server(self):
        (subnet,) = self.cloud.neutron.find('subnet', name='shared')
        stack = self.create(self.instance(SubnetId=subnet['id']))
        self.fault('neutron DELETE', proxy.refusal(403))
        self.deletes_cleanly(stack)

    def test_an_update_does_not_forget_a_port_that_it_cannot_delete(self):
        shared, public = self.cloud.neutron.find('subnet')
        stack = self.create(self.instance(SubnetId=shared['id']))
        self.fault('neutron DELETE', proxy.refusal(403))
        self.fails(stack.update(self.instance(SubnetId=public['id'])))
        self.deletes_cleanly(stack)

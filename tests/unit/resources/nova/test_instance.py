"""The volumes and the port of an ``AWS::EC2::Instance``."""

from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import case


class AwsInstances(case.StackCase):
    def instance(self, **more):
        usual = {'ImageId': 'tiny', 'InstanceType': 'tiny'}
        return {'server': t.resource('AWS::EC2::Instance', **usual | more)}

    def test_an_attach_that_gets_a_409_is_sent_again(self):
        volume = self.me.new_volume()
        self.fault(tenant.ATTACH, proxy.refusal(409))
        disks = [{'Device': '/dev/vdb', 'VolumeId': volume}]
        (subnet,) = self.cloud.neutron.find('subnet', name='shared')
        stack = self.create(
            self.instance(Volumes=disks, SubnetId=subnet['id'])
        )
        self.assertEqual({stack['server']}, self.me.servers_of(volume))
        self.deletes_cleanly(stack, {'volumes': 1})

    def test_a_port_that_neutron_refuses_at_first_goes_after_its_server(self):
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

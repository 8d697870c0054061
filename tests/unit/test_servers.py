"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from heat_fixes import compat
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


class Rebuilds(case.StackCase):
    def update(self, **mapping):
        how = {'user_data_update_policy': 'REBUILD', 'user_data_format': 'RAW'}
        stack = self.create({'server': t.server(user_data='a', **how)})
        volume = self.me.new_volume()
        self.me.attach(stack['server'], volume)
        self.cloud.nova._mappings[stack['server'], volume] = mapping
        return stack.update({'server': t.server(user_data='b', **how)})

    def setUp(self):
        if compat.release() < 22:
            self.skipTest('this Heat cannot rebuild for user data')
        super().setUp()

    def test_a_root_volume_that_an_image_has_mapped_is_not_erased(self):
        self.fails(self.update(device='/dev/vda'), 'boots from a volume')
        self.assertEqual([], self.cloud.nova.rebuilt)

    def test_a_data_volume_is_no_obstacle(self):
        stack = self.completes(self.update(device='/dev/vdb'))
        self.assertEqual([stack['server']], self.cloud.nova.rebuilt)


class OwnPorts(case.StackCase):
    def test_one_that_neutron_keeps_is_not_forgotten(self):
        stack = self.create({'s': t.server(networks=[{'subnet': 'shared'}])})
        refusal = self.fault('neutron DELETE', proxy.refusal(403), case.ALWAYS)
        self.fails(stack.delete())
        refusal.end()
        self.deletes_cleanly(stack)


class StackSnapshots(case.StackCase):
    def snapshot(self, **more):
        stack = self.create({'server': t.server(**more)})
        stack._call('stack_snapshot', stack_identity=stack._identity, name='s')
        return self.ends(stack, 'SNAPSHOT_COMPLETE')

    def images(self):
        return self.cloud.glance.find('image', project_id=self.me.id)

    def setUp(self):
        if compat.release() < 27:
            self.skipTest('this Heat deletes the snapshots itself')
        super().setUp()

    def test_a_delete_removes_the_image(self):
        self.deletes_cleanly(self.snapshot())
        self.assertEqual([], self.images())

    def test_an_abandon_keeps_it(self):
        self.configure(None, enable_stack_abandon=True)
        stack = self.snapshot()
        stack._call('abandon_stack', stack_identity=stack._identity)
        self.completes(stack)
        self.assertEqual(1, len(self.images()))

    def test_a_retained_servers_is_kept_and_recorded(self):
        stack = self.completes(
            self.snapshot(deletion_policy='Retain').delete()
        )
        (image,) = self.images()
        self.assertIn(image['id'], stack.events('Left behind')[0])

    def test_the_only_image_of_a_failed_server_is_kept(self):
        stack = self.snapshot(deletion_policy='Snapshot')
        stack.mark_unhealthy('server')
        self.completes(stack.delete())
        (image,) = self.images()
        self.assertIn(image['id'], stack.events('Left behind')[0])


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

"""Attaching, on create, update, replace and rollback."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.tenant import ATTACH, DETACH
from tests.functional import base


class Attach(base.Scenario):
    def test_an_attach_whose_reply_is_lost_attaches_the_volume(self):
        self.fault(ATTACH, proxy.LOST_REPLY)
        stack = self.create(t.attached())
        self.assertEqual(
            {stack['server']}, self.me.servers_of(stack['volume'])
        )
        self.assertEqual(stack['volume'], stack['attachment'])
        self.deletes_cleanly(stack)

    @base.extra
    def test_an_attach_that_the_guest_refuses_fails_naming_the_server(self):
        server = self.me.new_server()
        self.me.steer(server, attach_refusals=9)
        stack = self.start({'volume': t.volume(), 'a': t.attachment(server)})
        self.fails(stack, server, 'gave it up')
        self.deletes_cleanly(stack, leaving={'servers': 1})

    @base.extra
    def test_a_volume_is_attached_to_a_shelved_server(self):
        server = self.me.new_server()
        self.me.act(server, 'shelve', 'SHELVED_OFFLOADED')
        stack = self.create({'volume': t.volume(), 'a': t.attachment(server)})
        self.me.act(server, 'unshelve', 'ACTIVE')
        self.assertEqual({server}, self.me.servers_of(stack['volume']))

    def test_aws_attachments_survive_a_409_and_a_lost_detach_reply(self):
        def volume():
            return t.resource(
                'AWS::EC2::Volume', Size=1, AvailabilityZone='nova'
            )

        (subnet,) = self.me.api.get('neutron', '/subnets?name=shared')
        self.fault(ATTACH, proxy.refusal(409))
        self.fault(DETACH, proxy.page(504).after_acting())
        stack = self.create(
            {
                'one': volume(),
                'two': volume(),
                'instance': t.resource(
                    'AWS::EC2::Instance',
                    ImageId='tiny',
                    InstanceType='tiny',
                    SubnetId=subnet['id'],
                    Volumes=[{'Device': '/dev/vdb', 'VolumeId': t.ref('one')}],
                ),
                'attachment': t.resource(
                    'AWS::EC2::VolumeAttachment',
                    InstanceId=t.ref('instance'),
                    VolumeId=t.ref('two'),
                    Device='/dev/vdc',
                ),
            }
        )
        for name in ('one', 'two'):
            self.assertEqual(
                {stack['instance']}, self.me.servers_of(stack[name])
            )
        self.deletes_cleanly(stack)


class Change(base.Scenario):
    def setUp(self):
        super().setUp()
        self.before = t.attached() | {'other': t.server()}
        self.moved = self.before | {'attachment': t.attachment('other')}
        self.stack = self.create(self.before)

    def is_on(self, name):
        holders = self.me.servers_of(self.stack['volume'])
        self.assertEqual({self.stack[name]}, holders)

    @base.extra
    def test_a_volume_moves_though_its_detach_meets_a_409(self):
        self.fault(DETACH, proxy.refusal(409))
        self.completes(self.stack.update(self.moved))
        self.is_on('other')
        self.deletes_cleanly(self.stack)

    @base.extra
    def test_a_failed_move_rolls_the_volume_back_to_its_server(self):
        self.me.steer(self.stack['other'], attach_refusals=9)
        self.stack.update(self.moved, disable_rollback=False)
        self.ends(self.stack, 'ROLLBACK_COMPLETE')
        self.is_on('server')

    @base.extra
    def test_a_delete_during_a_move_leaves_no_volume(self):
        outside = self.me.new_server()
        self.me.steer(outside, attach_seconds=20)
        self.stack.update(self.before | {'attachment': t.attachment(outside)})
        self.me.wait_for_volume(self.stack['volume'], 'attaching')
        self.deletes_cleanly(self.stack, leaving={'servers': 1})

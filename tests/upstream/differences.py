"""Heat's tests that cannot pass on our classes, and our test of the same."""

_BLIND_DETACH = 'expects a detach without a look first; see '
_SCRIPTED = "scripts Heat's exact sequence of reads; see "
_PRIVATE = "drives Heat's own progress objects or client methods; see "
_RULES_FIRST = (
    "expects the group's rules to be deleted first; see "
    'functional.test_blockers.Neutron.'
    'test_groups_that_refer_to_each_other_go_in_two_calls'
)
_ATTACH = 'unit.resources.cinder.test_attach.AttachOnTheModel.'
_DELETE = 'unit.resources.cinder.test_delete.VolumeDeleteOnTheModel.'
_DETACH = 'unit.resources.cinder.test_detach.DetachOnTheModel.'

BY_MODULE = {
    'aws.test_instance': {
        'test_instance_create_with_volumes': _PRIVATE
        + 'functional.test_attach.Attach.'
        'test_aws_attachments_survive_a_409_and_a_lost_detach_reply',
    },
    'aws.test_volume': {
        'test_snapshot_error': _SCRIPTED
        + _DELETE
        + 'test_a_failed_backup_keeps_the_volume',
        'test_volume': _SCRIPTED
        + _DELETE
        + 'test_a_volume_in_use_is_kept_and_its_server_is_named',
        'test_volume_default_az': "mocks the handlers of Heat's classes; see "
        'functional.test_attach.Attach.'
        'test_aws_attachments_survive_a_409_and_a_lost_detach_reply',
        'test_volume_detach_deleting_volume': _BLIND_DETACH
        + _DETACH
        + 'test_nothing_is_sent_for_a_volume_that_is_going_or_gone',
        'test_volume_detach_non_exist': _BLIND_DETACH
        + _DETACH
        + 'test_nothing_is_sent_for_a_volume_that_is_going_or_gone',
        'test_volume_detach_with_error': _BLIND_DETACH
        + _DETACH
        + 'test_a_volume_in_error_fails_without_a_detach',
        'test_volume_detachment_err': _SCRIPTED
        + _DETACH
        + 'test_each_passing_fault_costs_one_real_detach',
    },
    'openstack.cinder.test_volume': {
        'test_check_delete_complete': _PRIVATE
        + _DELETE
        + 'test_the_delete_waits_for_the_backup',
        'test_check_delete_complete_snapshot_missing_volume': _PRIVATE
        + _DELETE
        + 'test_a_missing_volume_needs_no_backup',
        'test_cinder_volume_attachment_update_server': 'expects success while '
        'Cinder shows the volume on the old server; see '
        'functional.test_attach.Change.'
        'test_a_volume_moves_though_its_detach_meets_a_409',
        'test_cinder_volume_attachment_with_serv_resize_task_state': _PRIVATE
        + _ATTACH
        + 'test_an_attach_waits_for_a_server_that_is_being_resized',
        'test_cinder_volume_update_no_need_replace': 'expects success while '
        'Cinder shows the old size; see '
        'unit.resources.cinder.test_change.Resizes',
        'test_try_detach_volume_if_server_was_temporarily_in_error': _SCRIPTED
        + _DETACH
        + 'test_a_server_that_is_in_error_for_a_moment_is_awaited',
    },
    'openstack.nova.test_server': {
        f'test_{name}': _PRIVATE
        + 'unit.resources.nova.test_handover.PortsInAFailedServerReplace'
        for name in (
            'prepare_ports_for_replace',
            'prepare_ports_for_replace_detach_failed',
            'prepare_ports_for_replace_error_state',
            'prepare_ports_for_replace_not_found',
            'restore_ports_after_rollback',
            'restore_ports_after_rollback_attach_failed',
        )
    }
    | {
        f'test_server_update_{name}': _PRIVATE
        + 'unit.resources.nova.test_networks.EveryFormOfNetworks'
        for name in (
            'None_networks_with_network_id',
            'None_networks_with_port',
            'empty_networks_with_complex_parameters',
            'networks_with_None',
            'networks_with_complex_parameters',
            'old_networks_to_empty_list',
            'remove_network_non_empty',
            'str_networks_auto',
            'str_networks_none',
            'subnet_to_network_with_security_group',
            'subnet_with_security_group',
        )
    },
    'openstack.neutron.test_neutron_security_group': {
        'test_security_group': _RULES_FIRST,
        'test_security_group_exception': _RULES_FIRST,
    },
}

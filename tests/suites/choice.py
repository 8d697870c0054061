"""Which tests run. Each entry is a regex that must match some test's name."""

_NESTED_DELETE = (
    'DeleteInProgressTest.test_delete_nested_stacks_create_in_progress'
)

# For CI: the paths that the plugin changes, in the time that there is.
DEFAULT = (
    # heat_integrationtests
    _NESTED_DELETE,
    'AbandonAdoptTest.test_abandon_and_adopt$',
    'CancelUpdateTest.test_cancel_update_server_with_port$',
    'CreateStackTest.test_create_rollback$',
    'ResourceGroupErrorResourceTest.test_fail$',
    'SimultaneousUpdateStackTest.test_retrigger_success$',
    'UpdateStackTest.test_stack_update_from_failed$',
    'UpdateStackTest.test_stack_update_rollback$',
    # heat-tempest-plugin
    'api.stacks$',
    'BasicResourcesTest.test_base_resources_integration$',
    'HooksTest.test_hook_pre_create_nested$',
    'RemoteStackTest.test_stack_create$',
    'UpdatePortTest.test_update_remove_ip$',
    'UpdateTrunkTest.test_add_first_sub_port$',
)

# These keep the engine so busy that tests beside them would time out.
ALONE = (_NESTED_DELETE,)

EXCLUDED = {
    r'\.test_aws_stack\.|\.test_swiftsignal_update\.': 'needs Swift',
    r'\.Zaqar': 'needs Zaqar',
    r'\.test_aodh_alarm\.': 'needs Aodh and Gnocchi',
    '_with_cloud_credential': 'needs Barbican',
    r'\.test_deployments_metadata$': 'needs heat-api-cfn',
    r'\.test_notifications\.': 'needs RabbitMQ and heat-api-cfn',
    r'\.test_purge\.': "needs the engine's heat-manage and heat.conf",
    (
        r'\.test_(octavia_lbaas|os_wait_condition|server_cfn_init'
        r'|server_signal|server_software_config|volumes)\.'
    ): 'needs a guest that runs its user data',
}

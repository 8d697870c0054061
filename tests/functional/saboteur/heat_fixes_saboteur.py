"""A Heat plugin that breaks the engine for resources with certain names."""

from heat.engine import resource
from heat.objects import resource as rows
from heat.rpc import worker_client


def resource_mapping():
    send = worker_client.WorkerClient.check_resource
    load = resource.Resource.load.__func__
    write, failed = rows.Resource.select_and_update_by_id, set()

    def lose_message(client, context, resource_id, *args, **kwargs):
        if rows.Resource.get_obj(context, resource_id).name != 'lost':
            send(client, context, resource_id, *args, **kwargs)

    def fail_to_load(cls, context, resource_id, traversal, is_update, data):
        name = rows.Resource.get_obj(context, resource_id).name
        if name == 'unloadable' and is_update:
            raise RuntimeError('the database has gone away')
        return load(cls, context, resource_id, traversal, is_update, data)

    def fail_to_unlock(context, resource_id, values, *args, **kwargs):
        frees = values.get('engine_id', 'held') is None
        if (
            frees
            and values.get('name') == 'locked'
            and resource_id not in failed
        ):
            failed.add(resource_id)
            raise RuntimeError('the write has failed')
        return write(context, resource_id, values, *args, **kwargs)

    rows.Resource.select_and_update_by_id = staticmethod(fail_to_unlock)
    worker_client.WorkerClient.check_resource = lose_message
    resource.Resource.load = classmethod(fail_to_load)
    return {}

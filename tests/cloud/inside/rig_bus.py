"""Makes oslo.messaging's in-process transport serialise, as a broker does."""

from oslo_messaging._drivers import common, impl_fake
from oslo_serialization import jsonutils


def _wire(value):
    return jsonutils.loads(jsonutils.dumps(value))


def serialise():
    send = impl_fake.FakeDriver._send
    reply = impl_fake.FakeIncomingMessage.reply

    def send_over_wire(driver, target, context, message, *args, **kwargs):
        answer = send(
            driver, target, _wire(context), _wire(message), *args, **kwargs
        )
        if answer and 'failure' in answer:
            raise common.deserialize_remote_exception(
                answer['failure'], driver._allowed_remote_exmods
            )
        return answer and answer['result']

    def reply_over_wire(message, result=None, failure=None):
        if failure:
            answer = {'failure': common.serialize_remote_exception(failure)}
        else:
            answer = {'result': _wire(result)}
        reply(message, answer)

    impl_fake.FakeDriver._send = send_over_wire
    impl_fake.FakeIncomingMessage.reply = reply_over_wire

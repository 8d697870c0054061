"""Prints what happens in a run: each call, event and logged error."""

import logging
import traceback

from heat.engine import event

from tests.explore.simulation import faults, user
from tests.explore.simulation.clock import clock
from tests.fake import wire


def _say(began, text):
    print(f'{clock.now - began:8.1f} {text}')


class _Errors(logging.Handler):
    def __init__(self, began):
        super().__init__(logging.INFO)
        self._began = began

    def emit(self, record):
        if record.levelno >= logging.ERROR or record.exc_info:
            lines = traceback.format_exception(*record.exc_info or [None] * 3)
            _say(self._began, f'log: {record.getMessage()[:200]}')
            print(''.join(lines[-8:]) if record.exc_info else '', end='')


def install():
    began = clock.now
    send, store, begin = wire.Faulty.send, event.Event.store, user.User.begin

    def traced_send(proxy, request, **kwargs):
        count = len(proxy._calls)
        try:
            return send(proxy, request, **kwargs)
        finally:
            call = proxy._calls[count]
            fault = ', with a fault' * bool(call.fault)
            if call.method != 'GET' or fault:
                _say(began, f'  {faults.form_of(call)}: {call.answer}{fault}')

    def traced_store(told):
        state = f'{told.resource_name} {told.action}_{told.status}'
        _say(began, f'{state}: {told.reason[:300]}')
        return store(told)

    def traced_begin(person, line, *args):
        _say(began, f'== {line["do"]}')
        return begin(person, line, *args)

    wire.Faulty.send, event.Event.store = traced_send, traced_store
    user.User.begin = traced_begin
    logging.disable(logging.NOTSET)
    logging.getLogger().handlers = [_Errors(began)]
    logging.getLogger().setLevel(logging.INFO)

"""Prints what happens in a run: each call, event and logged error."""

import logging
import pathlib
import re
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
        if record.exc_info and record.exc_info[1]:
            _, error, frames = record.exc_info
            places = [
                f'{pathlib.Path(each.filename).name}:{each.lineno}'
                for each in traceback.extract_tb(frames)
                if re.search(
                    '/heat(_fixes|/engine)/(?!.*patch)', each.filename
                )
            ]
            said = f'{error!r:.200} at {" ".join(places[-6:])}'
            _say(self._began, f'log: {record.getMessage():.50}: {said}')


def install():
    began, last = clock.now, {}
    send, store, begin = wire.Faulty.send, event.Event.store, user.User.begin

    def traced_send(proxy, request, **kwargs):
        count = len(proxy._calls)
        try:
            return send(proxy, request, **kwargs)
        finally:
            call = proxy._calls[count]
            fault = ', with a fault' * bool(call.fault)
            is_new = call.fault and call.fault is not last.get('fault')
            last['fault'] = call.fault or last.get('fault')
            if call.method != 'GET' or is_new:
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

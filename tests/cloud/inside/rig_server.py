"""A threaded WSGI server on loopback."""

import socketserver
from wsgiref import simple_server, util


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 1024


class _Handler(simple_server.WSGIRequestHandler):
    disable_nagle_algorithm = True

    def get_environ(self):
        environ = super().get_environ()
        # wsgiref makes up text/plain, which the APIs refuse.
        if not self.headers['Content-Type']:
            environ.pop('CONTENT_TYPE')
        return environ


def serve(application, port):
    def strict_wsgi(environ, start_response):
        def start(status, headers, exc_info=None):
            allowed = [
                (str(name), str(value))
                for name, value in headers
                if not util.is_hop_by_hop(name)
            ]
            return start_response(str(status), allowed, exc_info)

        return application(environ, start)

    server = _Server(('127.0.0.1', port), _Handler)
    server.set_app(strict_wsgi)
    # serve_forever() waits in a selector that eventlet does not patch.
    while True:
        server.process_request(*server.get_request())

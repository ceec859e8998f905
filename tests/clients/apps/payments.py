"""A payment provider on the port of its argument. It prints each charge, and knows a repeat by its key."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

keys = {}


class Payments(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        item, this = self.rfile.read(size), object()
        if (
            len(item) == size
            and keys.setdefault(self.headers["Idempotency-Key"] or this, this) is this
        ):
            sys.stdout.write(item.decode() + "\n")
            sys.stdout.flush()
        self.do_GET()

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Payments).serve_forever()

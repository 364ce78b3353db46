"""A web server on loopback that serves a folder by byte ranges, as a bucket does. It also runs as a script."""

import http.server
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

IMPATIENT = {"no_proxy": "127.0.0.1", "GDAL_HTTP_RETRY_DELAY": "0.005"}


def make_server(folder, refusal, requests):
    class Ranges(http.server.SimpleHTTPRequestHandler):
        def do_HEAD(self):
            if status := refusal(self):
                self.send_error(status)
            else:
                super().do_HEAD()

        def do_GET(self):
            if status := refusal(self):
                self.send_error(status)
                return
            data = (folder / self.path[1:].partition("?")[0]).read_bytes()
            start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{min(end, len(data) - 1)}/{len(data)}")
            self.send_header("Content-Length", str(len(data[start : end + 1])))
            self.end_headers()
            self.wfile.write(data[start : end + 1])

        def log_message(self, *_):
            requests.append(self.path)

    return http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=folder))


@contextmanager
def serving_signed(folder, token=""):
    """Serve from another process, and refuse addresses without the token. Gives the address, and a way to change it."""
    words = [sys.executable, __file__, str(folder), token]
    with (
        subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child,
        mock.patch.dict(os.environ, IMPATIENT),
    ):

        def change_token(new):
            print(new, file=child.stdin, flush=True)
            child.stdout.readline()

        yield f"http://127.0.0.1:{child.stdout.readline().strip()}", change_token


def _serve_until_input_ends(folder, token):
    """Print the port. Each line of input is a new token, and is answered by an empty line."""
    server = make_server(Path(folder), lambda request: None if token in request.path else 403, [])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    for line in sys.stdin:
        token = line.strip()
        print(flush=True)


if __name__ == "__main__":
    _serve_until_input_ends(*sys.argv[1:])

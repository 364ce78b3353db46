"""A web server on loopback that serves a folder by byte ranges, as a bucket does. Whatever GDAL reads comes from it.

It runs in another process, as this script. When two threads read one remote file, rasterio may hold the interpreter
lock while one waits for the other's download, so a server in the test's own process could not answer until GDAL timed
out. For the same reason a refusal is described by data, not by a function of the test's.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from urllib.parse import unquote, urlsplit

_IMPATIENT = {"no_proxy": "127.0.0.1", "GDAL_HTTP_RETRY_DELAY": "0.005"}
_used_ports = []  # GDAL remembers a file by its address, so no two servers may have the same one


class Request(NamedTuple):
    path: str
    """With the query."""
    headers: list[str]
    """Their names, in lower case."""


class Refusal(NamedTuple):
    status: int
    containing: str
    unless: str | None
    times: int | None
    after: int


# In the test's process


class Bucket:
    """A handle on the server. Any thread may use it."""

    def __init__(self, folder, process):
        self.folder, self._process, self._lock = folder, process, threading.Lock()
        self.port = int(process.stdout.readline())
        self.address = f"http://127.0.0.1:{self.port}"

    @property
    def requests(self):
        """A request is listed before it is answered."""
        return [Request(*request) for request in self._call("list_requests")]

    def forget_requests(self):
        self._call("forget_requests")

    def refuse(self, status, *, containing="", unless=None, times=None, after=0):
        """Answer the requests whose path contains a text with a status, besides those that are refused already.

        `unless` is a token or a header's name that lets a request through. With `times`, one request is served after
        so many have been refused, over and over. The first `after` requests are served.
        """
        self._call("refuse", status, containing, unless, times, after)

    def stop_refusing(self):
        self._call("stop_refusing")

    def _call(self, *words):
        with self._lock:
            print(json.dumps(words), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())


@contextmanager
def serving(folder):
    words = [sys.executable, "-S", __file__, str(folder), *map(str, _used_ports)]
    with (
        subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
        mock.patch.dict(os.environ, _IMPATIENT),
    ):
        try:
            bucket = Bucket(folder, process)
            _used_ports.append(bucket.port)
            yield bucket
        finally:
            process.kill()


# In the server's process


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        file = self.server.folder / unquote(urlsplit(self.path).path[1:])
        if status := self.server.judge(Request(self.path, [name.lower() for name in self.headers])):
            return self._answer(status)
        if not file.is_file():
            return self._answer(404)
        data = file.read_bytes()
        if not self.headers["Range"]:
            return self._answer(200, data)
        start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = data[start : end + 1]
        return self._answer(206, part, f"bytes {start}-{start + len(part) - 1}/{len(data)}")

    do_HEAD = do_GET

    def _answer(self, status, body=b"", content_range=None):
        with suppress(ConnectionError):  # the reader may have been cancelled
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if content_range:
                self.send_header("Content-Range", content_range)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self._requests, self._refusals, self._lock = folder, [], [], threading.Lock()

    def judge(self, request):
        """Note a request. Gives the status with which to refuse it, if any."""
        with self._lock:
            self._requests.append(request)
            for status, containing, unless, times, after in self._refusals:
                is_let_through = unless and (unless in request.path or unless in request.headers)
                has_its_turn = times and len(self._requests) % (times + 1) == 0
                if len(self._requests) > after and containing in request.path and not (is_let_through or has_its_turn):
                    return status
        return None

    def list_requests(self):
        return list(self._requests)

    def forget_requests(self):
        self._requests = []

    def refuse(self, *refusal):
        self._refusals = [*self._refusals, Refusal(*refusal)]

    def stop_refusing(self):
        self._refusals = []


def _serve(folder, *used_ports):
    """Print the port. Each line of input is a call of one of the server's methods, and its result is printed."""
    while str((server := _Server(Path(folder))).server_port) in used_ports:
        server.server_close()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])

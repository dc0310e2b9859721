"""A loopback server that answers the requests which `datasets` makes of the Hugging Face hub."""

import hashlib
import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

_FILE = re.compile(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_API = re.compile(r"/api/datasets/([^/]+/[^/]+)/(revision|tree|paths-info)/([^/]+)/?(.*)")


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, path))
        refusals = [status for name, status in self.server.refusals.items() if name in path]
        if refusals:
            self.send(refusals[0])
        elif match := _FILE.fullmatch(path):
            self.send_file(*match.groups())
        elif match := _API.fullmatch(path):
            self.send_listing(*match.groups())
        else:
            self.send(404, error="RepoNotFound")

    do_GET = do_HEAD = do_POST = answer

    def send_file(self, repository, revision, name):
        files = self.server.repositories.get((repository, revision))
        if files is None:
            self.send(404, error="RevisionNotFound")
        elif name not in files:
            self.send(404, error="EntryNotFound", revision=revision)
        else:
            self.send(200, files[name], revision=revision)

    def send_listing(self, repository, kind, revision, folder):
        files = self.server.repositories.get((repository, revision))
        if files is None:
            return self.send(404, error="RevisionNotFound")
        entries = [
            {"type": "file", "path": name, "size": len(content), "oid": _hash(content)}
            for name, content in files.items()
        ]
        if folder:  # these repositories have no folders
            return self.send(404, error="EntryNotFound")
        siblings = [{"rfilename": name} for name in files]
        info = {"id": repository, "sha": revision, "siblings": siblings}
        return self.send(200, json.dumps(info if kind == "revision" else entries).encode())

    def send(self, status, body=b"", error=None, revision=None):
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": f'"{_hash(body)}"'}
        for name, value in (headers | {"X-Error-Code": error, "X-Repo-Commit": revision}).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _hash(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def serve(repositories, refusals):
    """Yield a server, which has a `url` and a list of the `requests` that it has received.

    `repositories` maps a repository's name and revision to the content of its files by name.
    `refusals` maps a repository's name to the HTTP status that every request for it gets.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repositories, server.refusals, server.requests = repositories, refusals, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

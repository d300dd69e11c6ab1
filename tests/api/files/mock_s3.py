"""As much of S3 as s3fs uses for small files, with one bucket and no credentials."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

BUCKET = "bucket"
_NAMESPACE = 'xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    @staticmethod
    def _key(path):
        return unquote(urlsplit(path).path).removeprefix(f"/{BUCKET}").removeprefix("/")

    def _list(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        prefix, items = query.get("prefix", ""), {}
        for key in sorted(key for key in list(self.server.objects) if key.startswith(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                folder = escape(f"{prefix}{name}/")
                items[f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>"] = True
            else:
                items[f"<Contents><Key>{escape(key)}</Key></Contents>"] = True
        head = f"<Prefix>{escape(prefix)}</Prefix><IsTruncated>false</IsTruncated>"
        text = f"<ListBucketResult {_NAMESPACE}>{head}{''.join(items)}</ListBucketResult>"
        self._reply(200, text.encode())

    def do_GET(self):
        key = self._key(self.path)
        if not key:
            self._list()
        elif key not in self.server.objects:
            self._reply(404)
        elif wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            self._reply(206, self.server.objects[key][0][first : last + 1])
        else:
            self._reply(200, *self.server.objects[key])

    do_HEAD = do_GET  # noqa: N815

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if source := self.headers["x-amz-copy-source"]:
            content = self.server.objects[self._key(source)][0]
        kept = ("x-amz-meta-", "content-type")
        headers = {k: v for k, v in self.headers.items() if k.lower().startswith(kept)}
        headers["Last-Modified"] = self.date_time_string()
        self.server.objects[self._key(self.path)] = content, headers
        self._reply(200, b"<CopyObjectResult/>" if source else b"")

    def do_DELETE(self):
        self.server.objects.pop(self._key(self.path), None)
        self._reply(204)


@contextlib.contextmanager
def mock_s3():
    """Yields a server on loopback. Its `objects` maps each key to a content and headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

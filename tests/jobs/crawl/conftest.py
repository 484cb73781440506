import threading
import time
from collections import namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from analytics.testing import run_local

Hit = namedtuple("Hit", "path time agent")
HTML = {"Content-Type": "text/html"}


def wire(interface, implementation):
    return f"analytics.jobs.crawl.{interface}:analytics.jobs.crawl.{implementation}"


def linking(*hrefs):
    return "".join(f'<a href="{href}">link</a>' for href in hrefs)


def crawl(seeds, *wiring, output=None, bind=None, **params):
    return run_local("crawl", seeds, params={"delay": 0} | params, wiring=wiring, output=output, bind=bind)


def by_path(result, column="status"):
    return {
        "/" + url.split("/", 3)[3]: value for url, value in result.to_polars().select("url", column).rows()
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        site.hits.append(Hit(self.path, time.time(), self.headers["User-Agent"]))
        answer = site.pages(self.path) if callable(site.pages) else site.pages.get(self.path)
        if isinstance(answer, list):
            answer = answer.pop(0)
        status, headers, body = (200, HTML, answer) if isinstance(answer, str) else answer or (404, {}, "")
        body = body.encode() if isinstance(body, str) else body
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *details):
        pass


class Site(ThreadingHTTPServer):
    """`pages` maps a path to HTML, to `(status, headers, body)`, or to a list of them to give in turn."""

    def __init__(self, pages, host):
        super().__init__((host, 0), Handler)
        self.pages, self.hits = pages, []
        self.url = f"http://{host}:{self.server_port}/"

    @property
    def paths(self):
        return [hit.path for hit in self.hits]

    @property
    def gaps(self):
        return [after.time - before.time for before, after in zip(self.hits, self.hits[1:], strict=False)]


@pytest.fixture
def serve():
    sites = []

    def start(pages, host="127.0.0.1"):
        sites.append(Site(pages, host))
        threading.Thread(target=sites[-1].serve_forever, args=[0.01], daemon=True).start()
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()

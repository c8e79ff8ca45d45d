"""OpenRouter, played on loopback.

nxrev takes a server for OpenRouter by its address alone. So this one is reached as behind a company
proxy: by HTTPS_PROXY, whose every tunnel leads here, and a certificate that SSL_CERT_FILE trusts.
"""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from support.tls import certificate
from support.upstream import Upstream


@contextmanager
def connect_proxy(port):
    """Tunnel every CONNECT to `port` on loopback. Yield our own port and the heads seen."""
    heads = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.request, self.request: far}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1], heads
        finally:
            server.shutdown()


@contextmanager
def openrouter(steps=None, **options):
    """An `Upstream`, with `environment` for a command and `settings` for `RunningProxy.use`."""
    context, pem = certificate()
    with (
        Upstream(steps, tls=context, root="/api/v1", **options) as upstream,
        connect_proxy(upstream.port) as (port, upstream.tunnels),
    ):
        address = f"http://me:p%40ss@127.0.0.1:{port}"
        upstream.environment = {"https_proxy": address, "no_proxy": "", "SSL_CERT_FILE": str(pem)}
        upstream.settings = {"proxies": {"https": address}, "certificates": pem.read_text()}
        yield upstream

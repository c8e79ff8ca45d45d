"""A self-signed certificate for servers on loopback."""

import atexit
import shutil
import ssl
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def certificate():
    """A server's context, and the file that a client must trust."""
    pem = Path(tempfile.mkdtemp(), "server.pem")
    atexit.register(shutil.rmtree, pem.parent)
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -keyout - -addext subjectAltName=DNS:openrouter.ai,IP:127.0.0.1"
    pem.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context, pem

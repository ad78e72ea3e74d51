"""A server in a thread of the test's own process, on a port of the system's choosing."""

import contextlib
import socket
import threading

import httpx2
import uvicorn

from glossax.serving import server
from glossax.serving.guards import Access


@contextlib.contextmanager
def running(models, **access):
    """Yields a client of it."""
    service = uvicorn.Server(
        uvicorn.Config(server.make_app(models, Access(**access)), log_config=None, log_level="error")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=service.run, args=([listener],))).start()
        try:
            with httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            service.should_exit = True
            thread.join()

"""Calling a model server, for the proxy and the judges: HTTP, SSE, endings and retries."""

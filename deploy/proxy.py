"""Set-up for Serve's HTTP proxies, named by `RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH`."""

from uvicorn.config import HTTP_PROTOCOLS


def use_h11() -> None:
    """Parse HTTP with h11. uvicorn's default, httptools, drops the body of a request that has
    `Upgrade: h2c`, which Java's HttpClient sends. Serve has no option for the parser."""
    HTTP_PROTOCOLS["auto"] = HTTP_PROTOCOLS["h11"]

"""Getting the file that an image's URL names, from the places that the operator allows."""

import asyncio
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from urllib.request import url2pathname

import httpx
import pybase64

_DEADLINE_S = 30
_MOST_REDIRECTS = 5
# Loading the certificates takes long enough to stall the event loop, so it is done once.
_TLS = httpx.create_ssl_context()


class BadImage(Exception):
    """Its message goes on from "Image 2 of the request"."""


@dataclass(frozen=True)
class Fetcher:
    hosts: Collection[str] = ()
    folder: str = ""

    async def fetch(self, url: str, most_bytes: int) -> bytes:
        """Return the file, or stop reading it once it has more than `most_bytes`."""
        match url[:8].lower().partition(":")[0]:
            case "data":
                return await asyncio.to_thread(_from_data_url, url)
            case "file":
                return await asyncio.to_thread(self._read, url, most_bytes)
            case "http" | "https":
                try:
                    async with asyncio.timeout(_DEADLINE_S):
                        return await self._download(url, most_bytes)
                except TimeoutError:
                    raise BadImage(f"did not arrive within {_DEADLINE_S} seconds") from None
                except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                    raise BadImage(f"could not be fetched ({type(error).__name__})") from None
        raise BadImage("has no URL: send it as `data:image/png;base64,...`")

    def _read(self, url: str, most_bytes: int) -> bytes:
        try:
            path = Path(url2pathname(url[len("file:") :].removeprefix("//"))).resolve()
            if not (self.folder and path.is_relative_to(Path(self.folder).resolve())):
                raise BadImage("is a file outside `allowed_local_media_path`: send it as data")
            with path.open("rb") as file:
                return file.read(most_bytes + 1)
        except (OSError, ValueError):
            raise BadImage("is a file that cannot be read") from None

    async def _download(self, url: str, most_bytes: int) -> bytes:
        # A compressed body could grow past the limit within one chunk.
        headers = {"Accept-Encoding": "identity"}
        async with httpx.AsyncClient(verify=_TLS, headers=headers, timeout=None) as client:
            request = client.build_request("GET", url)
            for redirects in range(_MOST_REDIRECTS + 1):
                if (host := request.url.host) not in map(str.lower, self.hosts):
                    raise BadImage(
                        f"is {'redirected to' if redirects else 'on'} {host!r:.100}, which is not "
                        "in this server's `allowed_media_domains`: send it as data"
                    )
                async with aclosing(await client.send(request, stream=True)) as response:
                    if response.next_request is None:
                        return await _body(response, most_bytes)
                    request = response.next_request
        raise BadImage(f"is redirected more than {_MOST_REDIRECTS} times")


async def _body(response: httpx.Response, most_bytes: int) -> bytes:
    if not response.is_success:
        raise BadImage(f"could not be fetched (HTTP {response.status_code})")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > most_bytes:
            break
    return bytes(body)


def _from_data_url(url: str) -> bytes:
    head, _, data = url.partition(",")
    try:
        if head.lower().endswith(";base64"):
            return pybase64.b64decode(data)
    except ValueError:
        pass
    raise BadImage("is a data URL without valid base64")

"""The limits, and the places that images may come from. Every host here is the test's own."""

import asyncio
import base64
import struct
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from app.callers.caller import Caller
from app.errors import InvalidRequest
from app.images import fetching
from app.images.fetching import Fetcher
from app.images.loader import ImageLoader
from app.settings import Limits
from grammar_cache.errors import RequestTooLarge
from tests.pictures import data_url, saved

FILE = saved(Image.new("RGB", (10, 10), "red"))
LISTED, UNLISTED = "127.0.0.1", "127.0.0.2"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        path, _, target = self.path.partition("?")
        self.send_response({"/to": 302, "/loop": 302, "/missing": 404}.get(path, 200))
        self.send_header("Location", target or path)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(FILE * (1000 if path == "/unending" else 1))
        if path in ("/unending", "/stalled"):
            self.server.closing.wait()


def host(address):
    with ThreadingHTTPServer((address, 0), Handler) as server:
        server.url, server.asked = f"http://{address}:{server.server_port}", []
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def listed():
    yield from host(LISTED)


@pytest.fixture
def unlisted():
    yield from host(UNLISTED)


@pytest.fixture(autouse=True)
def as_it_was(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    monkeypatch.setenv("no_proxy", "*")


async def load(*urls, hosts=(LISTED,), folder="", **limits):
    async with ImageLoader(Limits(**limits), Fetcher(hosts, folder)).loading(urls, Caller()) as all:
        return [each.file for each in all]


def header_only(width, height):
    """Return a PNG that has no data for its pixels, so that decoding it would fail."""
    header = b"IHDR" + struct.pack(">II", width, height) + FILE[24:29]
    return data_url(FILE[:12] + header + struct.pack(">I", zlib.crc32(header)) + FILE[33:45])


async def test_no_host_is_asked_by_default(listed):
    with pytest.raises(
        InvalidRequest, match=r"Image 2 .* is on '127.0.0.1'.*allowed_media_domains"
    ):
        await load(data_url(FILE), listed.url, hosts=Fetcher().hosts)
    assert listed.asked == []


async def test_a_listed_host_may_redirect_within_the_list(listed, unlisted):
    urls = [listed.url, f"{listed.url}/to?/image", f"{listed.url}/to?{unlisted.url}/image"]
    assert await load(*urls, hosts=(LISTED, UNLISTED)) == [FILE] * 3
    assert unlisted.asked == ["/image"]


@pytest.mark.parametrize(
    "url",
    [
        "http://{other}/",
        "HTTP://{other}/",
        "http://{own}@{other}/",
        "http://{other}/#@{own}",
        "http://{own}/to?http://{other}/",
        "http://{own}/to?//{other}/",
        "http://{own}/to?/to?http://{other}/",
    ],
)
async def test_another_host_is_never_asked(listed, unlisted, url):
    own, other = (each.url.removeprefix("http://") for each in (listed, unlisted))
    with pytest.raises(InvalidRequest, match=r"'127.0.0.2', which is not in"):
        await load(url.format(own=own, other=other))
    assert unlisted.asked == []


@pytest.mark.parametrize(("path", "said"), [("/missing", "HTTP 404"), ("/loop", "than 5 times")])
async def test_a_failed_download_says_why(listed, path, said):
    with pytest.raises(InvalidRequest, match=said):
        await load(listed.url + path)


async def test_a_download_ends_at_the_limit_or_the_deadline(listed, monkeypatch):
    with pytest.raises(RequestTooLarge, match="limit of 1000 bytes"):
        await load(f"{listed.url}/unending", image_size=1000)
    monkeypatch.setattr(fetching, "_DEADLINE_S", 0.1)
    with pytest.raises(InvalidRequest, match="did not arrive"):
        await load(f"{listed.url}/stalled")


async def test_a_file_is_read_only_from_the_operators_folder(tmp_path, listed):
    (folder := tmp_path / "my scans").mkdir()
    for path in (inside := folder / "a.png", outside := tmp_path / "b.png"):
        path.write_bytes(FILE)
    (link := folder / "link.png").symlink_to(outside)
    assert await load(inside.as_uri(), folder=str(folder)) == [FILE]
    with pytest.raises(InvalidRequest, match="allowed_local_media_path"):
        await load(inside.as_uri())
    for url in (outside.as_uri(), link.as_uri(), f"{folder.as_uri()}/../b.png"):
        with pytest.raises(InvalidRequest, match="allowed_local_media_path"):
            await load(url, folder=str(folder))
    for url in (str(inside), f"{listed.url}/to?{inside.as_uri()}"):
        with pytest.raises(InvalidRequest):
            await load(url, folder=str(folder))


async def test_a_data_url_may_have_line_breaks_and_the_wrong_type():
    assert await load(f"data:None;base64,{base64.encodebytes(FILE).decode()}") == [FILE]


@pytest.mark.parametrize(
    "url", ["data:image/png;base64,A", "data:image/png,AAAA", "data:;base64,é"]
)
async def test_a_bad_data_url_is_refused(url):
    with pytest.raises(InvalidRequest, match="without valid base64"):
        await load(url)


@pytest.mark.parametrize(
    ("limit", "most"), [("images", 2), ("image_size", 2 * len(FILE)), ("image_pixels", 200)]
)
async def test_a_limit_counts_all_images_of_a_request(limit, most):
    assert await load(*[data_url(FILE)] * 2, **{limit: most}) == [FILE] * 2
    with pytest.raises((InvalidRequest, RequestTooLarge), match=f"limit of {most}"):
        await load(*[data_url(FILE)] * 3, **{limit: most})


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(16_000, 16_000), (100_000, 100_000)])
async def test_too_many_pixels_are_refused_before_any_image_is_decoded(size):
    with pytest.raises(RequestTooLarge, match="limit of 250000000 pixels"):
        await load(header_only(10, 10), header_only(*size))


async def test_a_phones_largest_photo_gets_as_far_as_decoding():
    with pytest.raises(InvalidRequest, match="is damaged"):
        await load(header_only(16_320, 12_240))


async def test_requests_share_a_budget_of_pixels_that_takes_two_of_the_largest():
    loader = ImageLoader(Limits(image_pixels=100), Fetcher())
    first, second, third = (loader.loading([data_url(FILE)], Caller()) for _ in range(3))
    async with first:
        async with second:
            waiting = asyncio.ensure_future(third.__aenter__())
            assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        assert (await waiting)[0].file == FILE
        await third.__aexit__(None, None, None)

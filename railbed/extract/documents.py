"""A document, and reading one from a file of each format."""

import base64
import hashlib
import io
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import docx
import pypdfium2
from docx.oxml.ns import qn
from PIL import Image, ImageOps, ImageSequence
from selectolax.lexbor import LexborHTMLParser

_PICTURE_SIDE = 2000
# A scanner often stamps a few words of real text on a page that is otherwise a picture.
_STAMP_CHARACTERS = 100
_HTML_BLOCKS = (
    "address, article, aside, blockquote, br, caption, dd, div, dt, figcaption, footer, h1, h2, "
    "h3, h4, h5, h6, header, hr, li, main, nav, option, p, pre, section, table, title, tr"
)
_PAGE_BREAK = "\n\n"


class Page(NamedTuple):
    text: str
    number: int | None = None
    picture: str | None = None
    """A page that has no text has this `data:` URL."""


@dataclass
class Document:
    name: str
    """Messages call the document this."""
    columns: dict[str, Any] = field(default_factory=dict)
    pages: list[Page] = field(default_factory=list)
    error: str | None = None

    @cached_property
    def text(self) -> str:
        return _PAGE_BREAK.join(page.text for page in self.pages)

    @property
    def fingerprint(self) -> bytes:
        """Copies of a document have the same one, however their white space was saved."""
        content = ["".join(self.text.split()), *(page.picture for page in self.pages)]
        return hashlib.sha256(json.dumps(content).encode()).digest()

    def starts(self) -> Iterator[tuple[int, Page]]:
        """Yield each page with its offset in the text."""
        start = 0
        for page in self.pages:
            yield start, page
            start += len(page.text) + len(_PAGE_BREAK)


def read_document(path: Path, name: str) -> Document:
    document = Document(name, {"source": name})
    if (read := READERS.get(path.suffix.lower())) is None:
        document.error = f"the file is none of {', '.join(READERS)}"
        return document
    try:
        document.pages = [page for page in read(path) if page.picture or page.text.strip()]
    except UnicodeDecodeError:
        document.error = "the file is not UTF-8; save it as UTF-8"
    # Each library has exceptions of its own for a damaged file, and lets others through.
    except Exception as error:
        document.error = f"the file cannot be read: {getattr(error, 'strerror', None) or error}"
    else:
        document.error = None if document.pages else "the file has no text"
    return document


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)))


def _text(path: Path) -> Iterator[Page]:
    with open_text(path) as file:
        yield Page(file.read())


def _html(path: Path) -> Iterator[Page]:
    tree = LexborHTMLParser(path.read_bytes(), encoding=True)
    tree.strip_tags(["script", "style", "template"])
    # The source's own line breaks are only spaces, so these characters stand for the real ones.
    for node in tree.css("pre"):
        node.insert_after(node.text().replace("\n", "\u2029"))
        node.inner_html = ""
    for selector, mark in ((_HTML_BLOCKS, "\u2029"), ("td, th", "\u2028")):
        for node in tree.css(selector):
            is_in_cell = node.parent is not None and node.parent.tag in ("td", "th")
            node.insert_before(" " if is_in_cell and node.tag in ("p", "div") else mark)
            node.insert_after(" " if is_in_cell or node.tag in ("td", "th") else mark)
    lines = (
        "\t".join(" ".join(cell.split()) for cell in line.removeprefix("\u2028").split("\u2028"))
        for line in tree.text().split("\u2029")
    )
    yield Page("\n".join(line.strip() for line in lines if line.strip()))


def _word(path: Path) -> Iterator[Page]:
    def text_of(element: Any) -> str:
        # A drawing is stored a second time for old programs, and moved text also where it was.
        if element.tag.endswith(("}Fallback", "}del", "}moveFrom", "Pr")):
            return ""
        if element.tag == qn("w:r"):
            return str(element.text) + "".join(map(text_of, element))
        parts = [text_of(child) for child in element]
        if element.tag == qn("w:tr"):
            return "\t".join(" ".join(cell.split()) for cell in parts if cell) + "\n"
        return "".join(parts) + ("\n" if element.tag == qn("w:p") else "")

    with path.open("rb") as file:
        word = docx.Document(file)
    links = word.part.rels.values()
    headers, footers = (
        [link.target_part.element for link in links if link.reltype.endswith(kind)]
        for kind in ("/header", "/footer")
    )
    yield Page("".join(map(text_of, [*headers, word.element.body, *footers])).strip())


def _pdf(path: Path) -> Iterator[Page]:
    with closing(pypdfium2.PdfDocument(path)) as pdf:
        pdf.init_forms()
        for index in range(len(pdf)):
            if pdf.formenv:  # What was typed into a form is not part of the page until then.
                with closing(pdf[index]) as page:
                    page.flatten()
            with closing(pdf[index]) as page:
                text = page.get_textpage().get_text_bounded().replace("\r\n", "\n")
                kinds = [pypdfium2.raw.FPDF_PAGEOBJ_IMAGE] if text.strip() else None
                if len(text) < _STAMP_CHARACTERS and any(page.get_objects(kinds)):
                    bitmap = page.render(scale=_PICTURE_SIDE / max(page.get_size()))
                    yield Page("", index + 1, _data_url(bitmap.to_pil()))
                else:
                    yield Page(text, index + 1)


def _image(path: Path) -> Iterator[Page]:
    with Image.open(path) as image:
        # The further frames of other formats are previews or an animation.
        frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
        for number, frame in enumerate(frames, 1):
            yield Page("", number, _data_url(ImageOps.exif_transpose(frame)))


def _data_url(image: Image.Image) -> str:
    if image.mode.startswith("I;16"):  # Pillow would clip every grey to white.
        image = image.convert("I").point(lambda level: level / 256)
    image = image.convert("RGBA")
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    paper, file = Image.new("RGB", image.size, "white"), io.BytesIO()
    paper.paste(image, mask=image)
    paper.save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


READERS: dict[str, Callable[[Path], Iterator[Page]]] = {
    **dict.fromkeys((".txt", ".md", ".markdown"), _text),
    **dict.fromkeys((".html", ".htm"), _html),
    ".docx": _word,
    ".pdf": _pdf,
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff"), _image),
}

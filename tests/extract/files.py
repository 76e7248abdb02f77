"""Documents of each format, made from their lines."""

import html

import docx
from PIL import Image, ImageDraw


def write_pdf(path, pages):
    """Each page is a list of lines, in which there are no brackets."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>"
    for lines in pages:
        drawn = " ".join(f"({line}) '" for line in lines)
        stream = f"BT /F 12 Tf 14 TL 20 780 Td {drawn} ET" if lines else ""
        page = f"/Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources{font}"
        objects.append(f"<<{page}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    write_pdf_objects(path, objects)


def write_pdf_objects(path, objects):
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    path.write_bytes(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("cp1252"))


def write_word(path, lines):
    word = docx.Document()
    for line in lines:
        word.add_paragraph(line)
    word.save(path)


def write_html(path, lines):
    paragraphs = "\n  ".join(f"<p>{html.escape(line)}</p>" for line in lines)
    path.write_bytes(f"<meta charset=latin1><script>a()</script>{paragraphs}".encode("latin1"))


def write_scan(path, text="Total 7.60"):
    image = Image.new("RGB", (400, 200), "white")
    ImageDraw.Draw(image).text((20, 70), text, "black", font_size=48)
    image.save(path)


def _write_text(path, lines):
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")


TEXT_WRITERS = {
    **dict.fromkeys((".txt", ".md", ".markdown"), _write_text),
    **dict.fromkeys((".html", ".htm"), write_html),
    ".docx": write_word,
    ".pdf": lambda path, lines: write_pdf(path, [lines]),
}

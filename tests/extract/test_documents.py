import base64
import io

import docx
import pypdfium2
import pytest
from PIL import Image

from railbed.extract.documents import READERS, read_document
from tests.extract.files import TEXT_WRITERS, write_pdf, write_pdf_objects, write_scan

LINES = ["Café <Nord> & Co", "Total: 7.60"]


def read(path):
    return read_document(path, path.name)


def picture_of(page):
    return Image.open(io.BytesIO(base64.b64decode(page.picture.partition(",")[2])))


@pytest.mark.parametrize("suffix", READERS)
def test_each_format_gives_its_text_or_its_picture(tmp_path, suffix):
    path = tmp_path / f"a{suffix.upper()}"
    if suffix in TEXT_WRITERS:
        TEXT_WRITERS[suffix](path, LINES)
        assert read(path).text.splitlines() == LINES
    else:
        write_scan(path)
        assert [picture_of(page).size for page in read(path).pages] == [(400, 200)]


@pytest.mark.parametrize("suffix", READERS)
def test_an_empty_file_is_an_error(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").touch()
    assert read(path).error.startswith(("the file has no text", "the file cannot be read"))


def test_text_in_a_legacy_encoding_is_an_error(tmp_path):
    (path := tmp_path / "a.txt").write_bytes("Café au lait".encode("cp1252"))
    assert read(path).error == "the file is not UTF-8; save it as UTF-8"


def test_html_keeps_its_rows_and_its_preformatted_lines(tmp_path):
    (path := tmp_path / "a.html").write_text(
        "<h1>A <b>big</b>\n  bill</h1><table><tr>\n<td><p>Mug</p></td>\n<td></td><td>2</td></tr>"
        "<tr><td>Pen<td>red<td>3</table>one<br>two<pre>x\ny</pre>"
    )
    assert read(path).text == "A big bill\nMug\t\t2\nPen\tred\t3\none\ntwo\nx\ny"


def test_word_keeps_its_header_and_its_tables_in_place(tmp_path):
    word = docx.Document()
    word.sections[0].header.paragraphs[0].text = "Nord Ltd"
    word.add_paragraph("Before")
    for cell, text in zip(word.add_table(1, 3).rows[0].cells, ("Mug", "", "2"), strict=True):
        cell.text = text
    word.add_paragraph("After")
    word.save(path := tmp_path / "a.docx")
    assert read(path).text == "Nord Ltd\nBefore\nMug\t\t2\nAfter"


def test_a_scanned_page_becomes_a_picture_and_a_blank_one_is_left_out(tmp_path):
    write_pdf(tmp_path / "text.pdf", [["One"], []])
    write_scan(tmp_path / "scan.pdf")
    pdf = pypdfium2.PdfDocument(tmp_path / "text.pdf")
    pdf.import_pages(pypdfium2.PdfDocument(tmp_path / "scan.pdf"))
    pdf.save(tmp_path / "both.pdf")
    first, last = read(tmp_path / "both.pdf").pages
    assert first == ("One", 1, None)
    assert (last.number, picture_of(last).convert("L").getextrema()) == (3, (0, 255))


def test_what_was_typed_into_a_pdf_form_is_read(tmp_path):
    fonts = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/DR{fonts}>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Annots[4 0 R]>>",
        "<</Subtype/Widget/FT/Tx/F 4/T(name)/V(Nora Berg)/DA(/F 12 Tf)/Rect[20 700 200 720]>>",
    ]
    write_pdf_objects(path := tmp_path / "a.pdf", objects)
    assert read(path).text == "Nora Berg"


def test_a_photograph_is_turned_upright_and_a_transparent_one_is_put_on_white(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGBA", (40, 20)).save(path := tmp_path / "a.png", exif=exif)
    picture = picture_of(read(path).pages[0])
    assert (picture.size, picture.getpixel((0, 0))) == ((20, 40), (255, 255, 255))


def test_a_scan_of_sixteen_bits_keeps_its_greys(tmp_path):
    Image.new("I;16", (8, 8), 0x8000).save(path := tmp_path / "a.tif")
    assert picture_of(read(path).pages[0]).getpixel((0, 0)) == (128, 128, 128)

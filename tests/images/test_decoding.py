"""A file as a phone or a scanner saves it gives the picture that a person sees."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from app.images.decoding import KEPT_PIXELS, count_pixels, decode
from app.images.fetching import BadImage
from tests.pictures import receipt, saved

GREY = receipt().crop((0, 0, 512, 400)).convert("L").point(lambda level: 255 if level > 127 else 60)
SEEN = GREY.convert("RGB")


def sideways(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(SEEN.transpose(Image.Transpose.ROTATE_90), format, exif=exif)


def ink_on_nothing(mode):
    image = Image.new(mode, GREY.size, "black")
    image.putalpha(ImageOps.invert(GREY))
    return image


def with_a_transparent_black():
    return GREY.point(lambda level: level % 255)


FILES = {
    **{name: saved(SEEN, name) for name in ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF")},
    **{f"sideways {name}": sideways(name) for name in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")},
    "CMYK JPEG": saved(SEEN.convert("CMYK"), "JPEG"),
    "CMYK TIFF": saved(SEEN.convert("CMYK"), "TIFF"),
    "transparent PNG": saved(ink_on_nothing("RGBA")),
    "transparent WebP": saved(ink_on_nothing("RGBA"), "WEBP"),
    "transparent grey": saved(ink_on_nothing("LA")),
    "transparent palette": saved(with_a_transparent_black().convert("P"), transparency=0),
    "transparent colour": saved(with_a_transparent_black().convert("RGB"), transparency=(0, 0, 0)),
    "16-bit PNG": saved(Image.fromarray(np.asarray(GREY, "<u2") * 257)),
    "16-bit TIFF": saved(Image.fromarray((np.asarray(GREY, "<u2") * 257).astype(">u2")), "TIFF"),
    "fax": saved(GREY.convert("1", dither=Image.Dither.NONE), "TIFF", compression="group4"),
    "gain map": saved(SEEN, "MPO", save_all=True, append_images=[Image.new("L", (64, 50))]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_it_is_seen(name):
    image = decode(FILES[name])
    assert (image.mode, image.size, count_pixels(FILES[name])) == ("RGB", SEEN.size, 512 * 400)
    assert np.mean(np.abs(np.asarray(image, int) - np.asarray(SEEN)) > 64) < 0.005
    assert ExifTags.Base.Orientation not in image.getexif()  # or vLLM would turn it again


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_huge_image_is_scaled_down_in_its_own_shape(format):
    image = decode(saved(Image.new("L", (9000, 2000), 128), format))
    assert 0.99 < image.width * image.height / KEPT_PIXELS <= 1
    assert image.width / image.height == pytest.approx(4.5, rel=0.01)


@pytest.mark.parametrize("format", ["TIFF", "GIF", "WEBP"])
def test_further_pages_are_refused_and_not_dropped(format):
    file = saved(SEEN, format, save_all=True, append_images=[ImageOps.invert(SEEN)])
    with pytest.raises(BadImage, match="several pages"):
        count_pixels(file)


@pytest.mark.parametrize("file", [b"", b"%PDF-1.7", b"<svg/>", saved(SEEN, "EPS")], ids=len)
def test_another_format_is_refused_with_the_known_ones(file):
    with pytest.raises(BadImage, match="none of the formats JPEG, PNG, WEBP"):
        count_pixels(file)


@pytest.mark.parametrize("name", ["JPEG", "PNG", "WEBP", "GIF", "BMP"])
def test_a_file_that_is_cut_short_is_refused(name):
    with pytest.raises(BadImage, match="is damaged"):
        decode(FILES[name][: len(FILES[name]) // 2])

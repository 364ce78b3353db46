"""A logo of any of the three formats is drawn anew, and anything else is refused by name."""

import io

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from terrablink import Error
from terrablink.export.report.logo import read_logo

RED = (200, 0, 0, 255)
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 30 10">{}</svg>'


def open_logo(file):
    return Image.open(io.BytesIO(read_logo(file)))


def test_a_png_loses_its_margins_and_its_metadata(tmp_path):
    picture, info = Image.new("RGBA", (300, 300)), PngImagePlugin.PngInfo()
    picture.paste(RED, (10, 20, 110, 70))
    info.add_text("Author", "a secret")
    picture.save(tmp_path / "logo.png", pnginfo=info)
    assert b"secret" not in read_logo(tmp_path / "logo.png")
    assert open_logo(tmp_path / "logo.png").getcolors() == [(100 * 50, RED)]


def test_a_photograph_is_turned_upright_and_scaled_down(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("CMYK", (500, 2000)).save(tmp_path / "logo.jpg", exif=exif)
    assert open_logo(tmp_path / "logo.jpg").size == (1000, 250)


def test_sixteen_bits_of_grey_stay_grey(tmp_path):
    Image.fromarray(np.full((9, 9), 257 * 80, np.uint16)).save(tmp_path / "logo.png")
    assert open_logo(tmp_path / "logo.png").getpixel((4, 4)) == (80, 80, 80, 255)


def test_an_svg_becomes_pixels_without_its_script(tmp_path):
    (tmp_path / "logo.svg").write_text(
        SVG.format('<script>alert(1)</script><rect width="30" height="10" fill="#c80000"/>')
    )
    drawn = open_logo(tmp_path / "logo.svg")
    assert (drawn.width / drawn.height, drawn.getpixel((500, 100))) == (pytest.approx(3, abs=0.02), RED)


def test_an_svg_cannot_take_in_another_file(tmp_path):
    Image.new("RGBA", (9, 9), RED).save(tmp_path / "private.png")
    for link in ("private.png", tmp_path / "private.png", f"../../..{tmp_path}/private.png"):
        (tmp_path / "logo.svg").write_text(SVG.format(f'<image href="{link}" width="9" height="9"/>'))
        with pytest.raises(Error, match=r"logo\.svg"):
            read_logo(tmp_path / "logo.svg")


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda file: None, "There is no file"),
        (lambda file: file.mkdir(), "There is no file"),
        (lambda file: file.write_bytes(b""), "not a picture"),
        (lambda file: file.write_text("<html><p>Not found"), "cannot be drawn"),
        (lambda file: file.write_text(SVG.format("")), "shows nothing"),
        (lambda file: Image.new("RGB", (9, 9)).save(file, "GIF"), "PNG, JPEG or SVG"),
        (lambda file: file.write_bytes(bytes(10_000_001)), "limit is 10 MB"),
        (lambda file: Image.new("1", (7000, 7000)).save(file), "limit is 40 megapixels"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, write, words):
    write(tmp_path / "logo.png")
    with pytest.raises(Error, match=words) as refusal:
        read_logo(tmp_path / "logo.png")
    assert "logo.png" in str(refusal.value)

import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from gad_yolo.core.errors import BadImage, TooLarge
from gad_yolo.core.images import decode, upright_size
from tests.support import FRAME, FRAME_PATH, encode, picture

IMAGE = picture((160, 90))
RGB = np.asarray(IMAGE)


def pixels(source):
    return decode(source).pixels[..., :3]


def distance(source, expected=RGB):
    return np.abs(pixels(source).astype(int) - expected).mean()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(orientation, form):
    (exif := Image.Exif())[0x0112] = orientation
    tagged = IMAGE.copy()
    tagged.info["exif"] = exif.tobytes()
    upright = np.asarray(ImageOps.exif_transpose(tagged))
    data = encode(IMAGE, form, exif=exif, **({} if form == "TIFF" else {"quality": 95}))
    assert distance(data, upright) < 6
    assert upright_size(data) == upright.shape[1::-1]


@pytest.mark.parametrize(
    ("mode", "form"),
    [
        *[("RGB", form) for form in ("PNG", "BMP", "TIFF", "PPM", "GIF")],
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("YCbCr", "JPEG"),
    ],
)
def test_colour_modes_give_the_same_rgb(mode, form):
    converted = IMAGE.quantize() if mode == "P" else IMAGE.convert(mode)
    assert distance(encode(converted, form)) < 5


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("form", ["PNG", "TIFF"])
def test_deep_grey_keeps_its_picture(bits, form):
    grey = np.asarray(IMAGE.convert("L"))
    deep = Image.fromarray((grey * ((2**bits - 1) / 255)).round().astype(np.uint16))
    assert distance(encode(deep, form), grey[..., None]) < 0.1


@pytest.mark.parametrize("alpha", [0, 128])
def test_alpha_never_hides_the_road(alpha):
    (clear := IMAGE.copy()).putalpha(alpha)
    assert distance(encode(clear, "PNG")) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_does_not_cost_the_picture(form):
    assert distance(encode(IMAGE, form, exif=b"Exif\0\0junk", quality=95)) < 6


def test_every_kind_of_source_gives_the_same_pixels():
    expected = np.asarray(picture())
    rgba = np.dstack([expected, np.full(expected.shape[:2], 255, np.uint8)])
    for source in (FRAME, FRAME_PATH, str(FRAME_PATH), Image.open(FRAME_PATH), expected, rgba):
        np.testing.assert_array_equal(pixels(source), expected)


def without_huffman_tables(jpeg):
    while (start := jpeg.find(b"\xff\xc4", 0, jpeg.find(b"\xff\xda"))) > 0:
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4]) :]
    return jpeg


@pytest.mark.parametrize(
    "alter",
    [
        lambda jpeg: jpeg + b"vendor \xff\xd8 data",
        lambda jpeg: jpeg + bytes(4096),
        lambda jpeg: jpeg[:-2] + b"\0\0\0\xff\xd9",
        without_huffman_tables,
    ],
)
def test_camera_jpegs_are_accepted(alter):
    assert alter(FRAME) != FRAME
    np.testing.assert_array_equal(pixels(alter(FRAME)), pixels(FRAME))


@pytest.mark.parametrize(
    "tail", [b"", b"\xff\xd9", bytes(90_000), FRAME], ids=["cut", "closed", "zeros", "next frame"]
)
@pytest.mark.parametrize("share", [0.2, 0.5, 0.97])
@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_half_a_jpeg_is_refused(options, share, tail):
    data = encode(picture(), **options)
    if "progressive" in options and tail == b"\xff\xd9":
        assert distance(data[: int(len(data) * share)] + tail, np.asarray(picture())) < 12
        return  # Its first scan holds the whole scene.
    with pytest.raises(BadImage, match="truncated"):
        decode(data[: int(len(data) * share)] + tail, lambda width, height: 0.5)


@pytest.mark.parametrize("form", ["PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_half_of_any_other_format_is_refused(form):
    data = encode(IMAGE, form)
    with pytest.raises(BadImage):
        decode(data[: len(data) // 2])


@pytest.mark.parametrize("size", [(1920, 1080), (1283, 721), (5121, 33), (7, 3)])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_a_flawed_jpeg_gives_the_same_reduced_pixels_as_a_clean_one(size, subsampling):
    clean = encode(picture(size), subsampling=subsampling)
    flawed = clean.replace(b"\xff\xda", b"junk\xff\xda", 1)
    frames = [decode(data, lambda *sides: 640 / max(sides)) for data in (clean, flawed)]
    assert [frame.pixels.shape[2] for frame in frames] == [3, 4]  # They took different routes.
    np.testing.assert_array_equal(frames[0].pixels, frames[1].pixels[..., :3])
    assert frames[0].extent == frames[1].extent


def test_a_picture_that_really_ends_in_grey_is_whole():
    image = picture()
    image.paste((128, 128, 128), (0, 200, 640, 360))
    assert pixels(encode(image))[-1, -1].tolist() == [128, 128, 128]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>Login</title>", "HTML"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "known format"),
        ("no-such-file.jpg", "No such file"),
        (np.zeros((3, 8, 8), np.float32), "uint8"),
    ],
)
def test_a_refusal_names_its_cause(source, cause):
    with pytest.raises(BadImage, match=cause):
        decode(source)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8001, 12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    small = encode(IMAGE, "PNG")
    with pytest.raises(TooLarge, match="limit is 64 megapixels"):
        decode(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]),
    st.integers(0, 700),
    st.binary(max_size=6),
)
def test_damage_gives_a_picture_or_a_refusal(form, place, junk):
    data = encode(IMAGE, form)
    try:
        frame = decode(data[:place] + junk + data[place + len(junk) :], max_pixels=10**6)
    except (BadImage, TooLarge):
        return
    assert frame.pixels.shape[:2] == (frame.height, frame.width)


@pytest.mark.parametrize("factors", [0x11, 0x21, 0x12, 0x22, 0x41, 0x14, 0x31, 0x13, 0x42])
def test_every_chroma_layout_is_read(factors):
    """Mid grey has the same data in each, as long as the blocks add up."""
    across, down = divmod(factors, 16)
    data = encode(Image.new("RGB", (8, 8), (128,) * 3), subsampling=0)
    frame, scan = data.index(b"\xff\xc0"), data.index(b"\xff\xda") + 14
    bits = "001010" * across * down + "0000" * 2  # Each block: no change of DC, and then its end.
    blocks = int(bits + "1" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))
    data = data[: frame + 11] + bytes([factors]) + data[frame + 12 : scan] + blocks + b"\xff\xd9"
    assert distance(data, np.full((8, 8, 3), 128)) == 0


def test_a_turn_is_found_wherever_its_segment_lies():
    (exif := Image.Exif())[0x0112] = 6
    segment = b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes()
    for before in (b"", b"\xff", b"\xff\xfe\0\4\xff\xda", b"\xff\xfe\0\2" * 40):
        data = encode(IMAGE).replace(b"\xff\xda", before + segment + b"\xff\xda", 1)
        assert pixels(data).shape == (160, 90, 3)

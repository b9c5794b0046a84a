"""Pictures and depth as drivers encode them. Each encoder takes (stamp_ns, frame, array) and gives a message."""

import struct

import cv2
import numpy as np

from realissim.recording import messages


def raw(encoding, convert, padding=0):
    def encode(stamp_ns, frame, array):
        message = messages.image(stamp_ns, frame, convert(array), encoding)
        if padding:
            rows = message.data.reshape(message.height, message.step)
            message.data = np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB).ravel()
            message.step += padding
        return message

    return encode


def compressed(format, extension, convert, quality=98):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if extension == ".jpg" else [cv2.IMWRITE_PNG_COMPRESSION, 1]

    def encode(stamp_ns, frame, array):
        return messages.compressed_image(stamp_ns, frame, cv2.imencode(extension, convert(array), options)[1], format)

    return encode


def same(array):
    return array


def bgr(rgb):
    return np.ascontiguousarray(rgb[..., ::-1])


def grey(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def with_alpha(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])


def widen(pixels, byte_order="<"):
    """The low byte differs from the high one, so that a wrong byte order shows."""
    return (pixels.astype(np.uint16) << 8 | 0x5A).astype(f"{byte_order}u2")


def mosaic(pattern):
    """`pattern` names the colours of the top left 2x2 pixels, row by row."""

    def convert(rgb):
        pixels = np.empty(rgb.shape[:2], np.uint8)
        for index, colour in enumerate(pattern):
            row, column = divmod(index, 2)
            pixels[row::2, column::2] = rgb[row::2, column::2, "rgb".index(colour)]
        return pixels

    return convert


def yuv422(luma_first):
    """BT.601 with studio range; two pixels share their mean chroma."""
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]], np.float32) / 255

    def convert(rgb):
        yuv = rgb @ matrix.T + np.float32([16, 128, 128])
        chroma = ((yuv[:, ::2, 1:] + yuv[:, 1::2, 1:]) / 2).reshape(rgb.shape[:2])
        return np.dstack([yuv[..., 0], chroma] if luma_first else [chroma, yuv[..., 0]]).round().astype(np.uint8)

    return convert


LOSSLESS = {
    "rgb8": raw("rgb8", same),
    "bgr8": raw("bgr8", bgr),
    "rgba8": raw("rgba8", with_alpha),
    "bgra8": raw("bgra8", lambda rgb: with_alpha(bgr(rgb))),
    "8UC3": raw("8UC3", bgr),
    "padded_rows": raw("rgb8", same, padding=13),
    "rgb16": raw("rgb16", widen),
    "bgr16_big_endian": raw("bgr16", lambda rgb: widen(bgr(rgb), ">"), padding=3),
    "png": compressed("rgb8; png compressed bgr8", ".png", bgr),
    "png_bare_format": compressed("png", ".png", bgr),
    "png_alpha": compressed("bgra8; png compressed bgra8", ".png", lambda rgb: with_alpha(bgr(rgb))),
    "png_stored_as_rgb": compressed("rgb8; png compressed rgb8", ".png", same),
    "png_16_bit": compressed("rgb16; png compressed bgr16", ".png", lambda rgb: widen(bgr(rgb))),
}
LOSSY = {
    "jpeg": compressed("bgr8; jpeg compressed bgr8", ".jpg", bgr),
    "jpeg_bare_format": compressed("jpeg", ".jpg", bgr),
    "jpeg_no_format": compressed("", ".jpg", bgr),
    "yuyv": raw("yuv422_yuy2", yuv422(True)),
    "uyvy": raw("yuv422", yuv422(False)),
    **{f"bayer_{p}8": raw(f"bayer_{p}8", mosaic(p)) for p in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_rggb16": raw("bayer_rggb16", lambda rgb: widen(mosaic("rggb")(rgb))),
    "bayer_png": compressed("bayer_grbg8; png compressed ", ".png", mosaic("grbg")),
}
GREY = {
    "mono8": raw("mono8", grey),
    "mono16": raw("mono16", lambda rgb: widen(grey(rgb))),
    "mono16_big_endian": raw("mono16", lambda rgb: widen(grey(rgb), ">")),
    "mono_png": compressed("mono8; png compressed ", ".png", grey),
}


def millimetres(depth):
    return np.rint(depth * 1000).astype(np.uint16)


def with_nan(depth):
    return np.where(depth > 0, depth, np.nan).astype(np.float32)


def rvl(values):
    flat, numbers, previous, at = values.ravel().tolist(), [], 0, 0
    while at < len(flat):
        start = next((i for i in range(at, len(flat)) if flat[i]), len(flat))
        end = next((i for i in range(start, len(flat)) if not flat[i]), len(flat))
        numbers += [start - at, end - start]
        for value in flat[start:end]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        at = end
    digits = ""
    for number in numbers:
        *low, high = (int(digit) for digit in reversed(f"{number:o}"))
        digits += "".join(f"{digit + 8:x}" for digit in low) + f"{high:x}"
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", values.shape[1], values.shape[0], *words)


def compressed_depth(encoding, codec):
    a, b = 100.0 * 101.0, 1 - 100.0 * 101.0 / 10.0  # the transport's defaults: quantisation 100, 10 m at most

    def encode(stamp_ns, frame, depth):
        if encoding == "16UC1":
            values = millimetres(depth)
        else:
            values = np.where(depth > 0, np.rint(a / np.maximum(depth, 0.2) + b), 0).astype(np.uint16)
        body = rvl(values) if codec == "rvl" else cv2.imencode(".png", values)[1].tobytes()
        format = f"{encoding}; compressedDepth {codec}"
        return messages.compressed_image(stamp_ns, frame, struct.pack("<iff", 0, a, b) + body, format)

    return encode


DEPTH = {
    "16UC1": raw("16UC1", millimetres),
    "16UC1_big_endian": raw("16UC1", lambda depth: millimetres(depth).astype(">u2"), padding=6),
    "mono16": raw("mono16", millimetres),
    "32FC1": raw("32FC1", with_nan),
    "32FC1_big_endian": raw("32FC1", lambda depth: with_nan(depth).astype(">f4")),
    "png": compressed("16UC1; png compressed ", ".png", millimetres),
    "compressed_16UC1": compressed_depth("16UC1", "png"),
    "compressed_32FC1": compressed_depth("32FC1", "png"),
    "compressed_rvl": compressed_depth("16UC1", "rvl"),
}

"""Write csrc/coefficients.h and csrc/ziggurat_table.h. Needs mpmath."""

import struct
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path

import mpmath as mp

CSRC = Path(__file__).resolve().parent.parent / "csrc"
BANNER = "/* Written by scripts/make_tables.py: edit that, not this. */\n"
LAYERS = 1024
ATANH_SERIES_TERMS = 22


def c_array(declaration: str, items: Iterable[str]) -> str:
    body = textwrap.fill(", ".join(items), 100, initial_indent="    ", subsequent_indent="    ")
    return f"static const {declaration} = {{\n{body}}};\n"


def doubles(name: str, values: Iterable[mp.mpf]) -> str:
    return c_array(f"double {name}[]", (repr(float(value)) for value in values))


def polynomial(name: str, about: str, f: Callable, interval: list, terms: int) -> str:
    coefficients, error = mp.chebyfit(f, interval, terms, error=True)
    return f"\n/* {about}; off by at most {float(error):.1e}. */\n" + doubles(name, coefficients)


def atanh_tail(z: mp.mpf) -> mp.mpf:
    return 2 * mp.hyp2f1(1, 1.5, 2.5, z) / 3


def exp_tail(r: mp.mpf) -> mp.mpf:
    return mp.hyp1f1(1, 3, r) / 2


def stirling_tail(z: mp.mpf) -> mp.mpf:
    if not z:
        return mp.mpf(1) / 12
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def coefficients_header() -> str:
    series = [mp.mpf(2) / (2 * k + 1) for k in reversed(range(ATANH_SERIES_TERMS))]
    return (
        BANNER
        + "/* Polynomials list their highest power first. */\n"
        + polynomial("ATANH_TAIL", "(2 atanh s - 2s) / s^3 in s^2", atanh_tail, [0, 0.0405], 7)
        + polynomial("EXP_TAIL", "(exp r - 1 - r) / r^2", exp_tail, [-0.3467, 0.3467], 10)
        + polynomial(
            "STIRLING_TAIL",
            "x times the remainder of Stirling's formula in 1/x^2, x >= 8",
            stirling_tail,
            [0, mp.mpf(1) / 64],
            5,
        )
        + "\n/* The Taylor series of 2 atanh(s) / s in s^2, and what rounding takes off it. */\n"
        + doubles("ATANH_SERIES", series)
        + doubles("ATANH_SERIES_LOW", (term - float(term) for term in series))
    )


def shorten(x: mp.mpf, rounding: str) -> mp.mpf:
    """Round to the 21 significant bits that the top half of a double holds."""
    return mp.fadd(x, 0, prec=21, rounding=rounding)


def top_half(x: mp.mpf) -> int:
    return int.from_bytes(struct.pack(">d", float(x))[:4])


def stack_layers(edge: mp.mpf) -> tuple[list, list]:
    """Half-widths and heights of equal-area layers over exp(-x^2/2), with the tail past `edge`."""
    widths = [shorten(edge + 1 / edge, "c")]
    heights = [mp.mpf(0), mp.exp(-(edge**2) / 2)]
    area = widths[0] * heights[1]
    while heights[-1] < 1 and len(widths) < LAYERS:
        widths.append(shorten(mp.sqrt(-2 * mp.log(heights[-1])), "c"))
        heights.append(heights[-1] + area / widths[-1])
    return widths, heights


def ziggurat_header() -> str:
    covers, falls_short = mp.mpf(3), mp.mpf(5)
    for _ in range(30):
        edge = (covers + falls_short) / 2
        if stack_layers(edge)[1][-1] >= 1:
            covers = edge
        else:
            falls_short = edge
    widths, heights = stack_layers(covers)
    inner = [shorten(max(-2 * mp.log(top), 0), "f") for top in heights[1:]]
    entries = [top_half(w) << 32 | top_half(i) for w, i in zip(widths, inner, strict=True)]
    return (
        BANNER
        + f"#define ZIGGURAT_LAYERS {len(widths)}\n"
        + f"#define ZIGGURAT_EDGE {float(covers)!r}\n"
        + "\n/* Two top halves of doubles: a layer's half-width, and -2 log of its top. */\n"
        + c_array("uint64_t ZIGGURAT_LAYER[]", (f"{entry:#x}" for entry in entries))
        + "\n/* Layer i lies between heights i and i + 1. */\n"
        + doubles("ZIGGURAT_HEIGHT", heights)
    )


if __name__ == "__main__":
    mp.mp.dps = 50
    (CSRC / "coefficients.h").write_text(coefficients_header())
    (CSRC / "ziggurat_table.h").write_text(ziggurat_header())

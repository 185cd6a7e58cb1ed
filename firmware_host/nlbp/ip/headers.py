"""C headers for the exported cores."""

from collections.abc import Iterable, Sequence

from nlbp.data.words.coding import Coding
from nlbp.data.words.phonemes import LETTERS
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp.tables.columns import Scaled
from nlbp.tables.pixels import Pixels
from nlbp_hdl import protocol
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core.passes import PASS_WORDS, pass_widths
from nlbp_hdl.ip.wishbone import STATUS, Address
from nlbp_sim.patterns import PIXEL_SHIFT


def _string(text: str) -> str:
    """Anything that could mean something to C is written as an octal escape."""
    plain = (
        chr(b) if b < 128 and (chr(b).isalnum() or chr(b) in " _-.") else f"\\{b:03o}"
        for b in text.encode()
    )
    return f'"{"".join(plain)}"'


def _file(name: str, title: str, lines: Iterable[str]) -> str:
    guard = f"{name.upper()}_H"
    body = "\n".join(lines).replace("@", f"{name.upper()}_").replace("$", f"{name}_")
    head = f"/* {title} Written by nlbp export. */"
    return f"{head}\n#ifndef {guard}\n#define {guard}\n{body}\n\n#endif\n"


def core_header(name: str, config: CoreConfig) -> str:
    lines = [
        "",
        "/* A command is 8 bytes, little-endian: opcode, region, address (2), count (4). */",
    ]
    lines += [f"#define @PROTOCOL_VERSION {protocol.VERSION}"]
    lines += [f"#define @OPCODE_{code.name} {code.value}" for code in protocol.Opcode]
    lines += [f"#define @REGION_{region.name} {region.value}" for region in protocol.Region]
    lines += ["", "/* Addresses in @REGION_REGISTERS, in 16-bit words. */"]
    lines += [
        f"#define @REGISTER_{key.upper()} {entry.address} /* {entry.bits} bits: {entry.meaning} */"
        for key, entry in protocol.REGISTERS.items()
    ]
    for title, prefix, sizes in (
        ("The reply to REPORT, in bytes.", "COUNTER", protocol.COUNTERS),
        (
            f"A pass of the program, in bits. Each takes {PASS_WORDS} addresses.",
            "PASS",
            pass_widths(config),
        ),
    ):
        lines += ["", f"/* {title} */"]
        offset = 0
        for key, size in sizes.items():
            lines += [
                f"#define @{prefix}_{key.upper()}_{part}"
                for part in (f"OFFSET {offset}", f"SIZE {size}")
            ]
            offset += size
    values = vars(config) | vars(config.formats)
    lines += ["", "/* This core. */"]
    lines += [f"#define @{key.upper()} {int(values[key])}" for key in protocol.IDENTITY]
    return _file(name, "The command interface of an nlbp core.", lines)


def network_header(
    name: str, run: Run, latency: int, wishbone: bool, more: Iterable[str] = ()
) -> str:
    network, coding, signal = run.network, run.coding, run.formats.signal
    lines = [
        "#include <stdint.h>",
        "",
        f"#define @INPUTS {network.sizes[0]}",
        f"#define @OUTPUTS {network.sizes[-1]}",
        f"#define @ONE {signal.one} /* every word is a signed 16-bit number times this */",
        f"#define @LATENCY_CYCLES {latency} /* from a sample's last word to its prediction's */",
    ]
    if coding and network.output:
        lines += [
            f"#define @TARGET_LOW ({signal.encode(coding.low)})",
            f"#define @TARGET_HIGH ({signal.encode(coding.high)})",
        ]
    if isinstance(coding, TableCoding):
        lines += _table(coding)
    elif isinstance(coding, Coding):
        lines += [
            "",
            "/* Input (place * alphabet's length + letter) is @ONE, and all others are 0. */",
            f"#define @WINDOW {coding.window}",
            f"#define @ALPHABET {_string(' ' + LETTERS)}",
        ]
    if wishbone:
        lines += [
            "",
            "/* Wishbone registers, as indices of 32-bit words, and the bits of STATUS. */",
        ]
        lines += [f"#define @{address.name} {address.value}" for address in Address]
        lines += [f"#define @STATUS_{key.upper()} {1 << bit}" for bit, key in enumerate(STATUS)]
        lines += [_WISHBONE_DRIVER]
    return _file(name, f"An nlbp core that holds a {network.topology} network.", [*lines, *more])


def _pixels(pixels: Pixels) -> list[str]:
    height, width, channels = pixels.shape
    lines = [
        "",
        "/* The inputs are an image's rows from the top, with each pixel's channels together. */",
        f"#define @HEIGHT {height}",
        f"#define @WIDTH {width}",
        f"#define @CHANNELS {channels}",
        f"#define @BORDER {pixels.border} /* pixels to put round it, on every side */",
        f"#define @PIXEL_SCALE ({pixels.scale!r}) /* an input is the data's number times this */",
    ]
    if pixels.border:
        words = ", ".join(str(round(each * (1 << PIXEL_SHIFT))) for each in pixels.fill)
        lines += [f"static const int16_t $border_words[@CHANNELS] = {{{words}}};"]
    if pixels.rounded:
        lines += [f"#define @PIXEL_WORD(byte) ((int16_t)((byte) << {PIXEL_SHIFT}))"]
    return [*lines, _WORD]


def _columns(coding: TableCoding) -> list[str]:
    lines = []
    if series := coding.series:
        lines += [
            "",
            "/* The inputs are a window of rows, oldest first. */",
            f"#define @WINDOW {series.window}",
            f"#define @ROW_INPUTS {coding.inputs // series.window}",
            f"#define @AHEAD ({series.ahead}) /* rows from the window's last to the target's */",
        ]
    lines += [
        "",
        "/* An input that has a category is 1 if its column holds that, and else 0.",
        "   In a series, its row lies `lag` rows before the window's last. */",
        "static const struct {\n    const char *column, *category;\n    double offset, scale;",
        "    int lag;\n} $inputs[@INPUTS] = {",
    ]
    for column, label, lag, offset, scale in coding.parts:
        category = "0" if label is None else _string(label)
        lines += [f"    {{{_string(column)}, {category}, {offset!r}, {scale!r}, {lag}}},"]
    return [*lines, "};", _WORD, _SCALING]


def _table(coding: TableCoding) -> list[str]:
    lines = _pixels(coding.pixels) if coding.pixels else _columns(coding)
    if coding.quantities:
        return lines + _quantities(coding.quantities)
    return [
        *lines,
        "/* The highest output wins. A lone output is high for the second label. */",
        f"static const char *const $labels[] = {{{', '.join(map(_string, coding.labels))}}};",
    ]


def _quantities(targets: Sequence[Scaled]) -> list[str]:
    lines = [
        "/* An output is (value - offset) * scale * @ONE. */",
        "static const struct {\n    const char *column;\n    double offset, scale;",
        "} $targets[@OUTPUTS] = {",
        *(f"    {{{_string(each.name)}, {each.offset!r}, {each.scale!r}}}," for each in targets),
        "};",
    ]
    # With several targets, code that takes one scale for all must fail to compile.
    if len(targets) == 1:
        lines += [
            f"#define @TARGET_OFFSET ({targets[0].offset!r})",
            f"#define @TARGET_SCALE ({targets[0].scale!r})",
        ]
    return [*lines, _TARGET_SCALING]


_WORD = """
static inline int16_t $word(double signal) {
    double word = signal * @ONE;
    if (word >= INT16_MAX) return INT16_MAX;
    if (word > INT16_MIN) return (int16_t)(word < 0 ? word - 0.5 : word + 0.5);
    return INT16_MIN;
}"""

_SCALING = """
/* Whether a value is beyond its input's range, or no number. The prediction is then not its own. */
static inline int $is_outside(int input, double value) {
    double word = (value - $inputs[input].offset) * $inputs[input].scale * @ONE;
    return !(word >= INT16_MIN && word <= INT16_MAX);
}

/* What this source file has had clipped: values, and rows that held any. You may reset them. */
static struct {
    uint32_t values, rows;
} $outside;

static inline int16_t $scale(int input, double value) {
    $outside.values += (uint32_t)$is_outside(input, value);
    return $word((value - $inputs[input].offset) * $inputs[input].scale);
}

/* The words of the first `count` inputs. Returns how many were clipped. */
static inline int $scale_row(const double *values, int16_t *words, int count) {
    int clipped = 0;
    for (int i = 0; i < count; i++) {
        clipped += $is_outside(i, values[i]);
        words[i] = $scale(i, values[i]);
    }
    $outside.rows += clipped > 0;
    return clipped;
}
"""

_TARGET_SCALING = """
/* A target's word, to learn from. */
static inline int16_t $scale_target(int output, double value) {
    return $word((value - $targets[output].offset) * $targets[output].scale);
}

/* A prediction, in its target's units. */
static inline double $value(int output, int16_t word) {
    return (double)word / @ONE / $targets[output].scale + $targets[output].offset;
}"""

_WISHBONE_DRIVER = """
/* Predict from `inputs`. Unless `targets` is null, learn from them too. */
static inline void $run(volatile int32_t *core, const int16_t *inputs, const int16_t *targets,
                        int16_t *outputs) {
    int words = @INPUTS + (targets ? @OUTPUTS : 0);
    for (int i = 0; i < words; i++)
        core[i == words - 1 ? @LAST_WORD : @WORD] = i < @INPUTS ? inputs[i] : targets[i - @INPUTS];
    for (int i = 0; i < @OUTPUTS; i++) outputs[i] = (int16_t)core[@RESULT];
}"""

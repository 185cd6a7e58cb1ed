"""Rewrites CXXRTL's code for a design that settles in one pass, so that a cycle costs less.

CXXRTL keeps each register's two values side by side, and commits them one register at a time.
With all present values in one struct and all next values in another, a commit is one copy.
"""

import re

_NAME = r"\b\w+"
#: A port's declaration begins with a comment, so ports stay as they are.
_REGISTER = re.compile(rf"^\twire<(\d+)> ({_NAME});$", re.MULTILINE)
_RESET = re.compile(rf"({_NAME}) = wire(<\d+>\{{.*\}});")
_COMMIT = re.compile(rf"if \(({_NAME})\.commit\(observer\)\) changed = true;")
_USE = re.compile(rf"({_NAME})\.(curr|next)\b")


def settles_at_once(code: str) -> bool:
    """A loop from word to word takes several passes, even if no bit is in a loop."""
    return "bool converged = false" not in code


def streamline(code: str) -> str:
    """The same design, of which every `eval` is a rising edge of the clock."""
    widths = {name: width for width, name in _REGISTER.findall(code)}
    code = _REGISTER.sub("", code)
    for pattern, replacement in (
        (_USE, r"\2.\1"),
        (_RESET, r"curr.\1 = next.\1 = value\2;"),
        (_COMMIT, ""),
    ):
        code = _replace(pattern, replacement, widths, code)
    members = "".join(f"\t\tvalue<{width}> {name};\n" for name, width in widths.items())
    top, commit = "struct p_top : public module {\n", "bool commit(ObserverT &observer) {\n"
    return (
        code.replace(top, f"{top}\tstruct {{\n{members}\t}} curr, next;\n")
        .replace(commit, f"{commit}\t\tcurr = next;\n")
        .replace("this->posedge_p_clk()", "true")
    )


def _replace(pattern: re.Pattern[str], replacement: str, names: dict[str, str], code: str) -> str:
    return pattern.sub(lambda one: one.expand(replacement) if one[1] in names else one[0], code)

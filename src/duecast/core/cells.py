"""Text that a spreadsheet would run. A signed number, such as the id -42, runs nothing."""

import re

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


def as_text_cell(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) and not re.fullmatch(NUMBER, text) else text

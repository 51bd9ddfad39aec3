"""Tables for the terminal."""

Table = list[list[str]]  # the first row is the header


def render(table: Table) -> str:
    """The first column is aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )
    return "\n".join(line.rstrip() for line in lines)

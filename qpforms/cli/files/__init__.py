"""Users' files as rows, labels and weights; see docs/command-line.md."""

# Likeliest first, where a line has several: commas and spaces also occur inside cells.
DELIMITERS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}

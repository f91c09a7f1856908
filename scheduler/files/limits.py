"""How much one file may hold. Each limit is checked before the work that it bounds."""

MAX_BYTES = 32 * 2**20
MAX_ROWS = 100_000
MAX_COLUMNS = 1_000
# Counts cells in a table, and values in JSON or YAML with every alias expanded.
MAX_CELLS = 3_000_000
MAX_NESTING = 10
MAX_UNPACKED_BYTES = 100 * 2**20
# Titles and export details may fill this many rows above the column names.
HEADER_SEARCH_ROWS = 30
MAX_PROBLEMS = 100
MAX_SHEETS = 50

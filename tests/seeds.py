"""Generated tests are the same in each run, unless these are set, as `make soak` does."""

import os

SEED = int(os.environ.get("MOORAGE_TEST_SEED", "0"))
SCALE = int(os.environ.get("MOORAGE_TEST_SCALE", "1"))
"""How many times the usual number of examples to try."""

"""Runs first in each Python process that the tests start."""

import gc
import sys

# Imports and exports make millions of objects that stay alive. Looking for garbage less often
# shortens them by a tenth to a fifth.
gc.set_threshold(50_000, 20, 10)

# jsonschema, and so nbformat, loads this optional package if it can. Its import builds parsers for
# a format that no notebook uses, and takes most of the time of a short command.
sys.modules["rfc3987_syntax"] = None

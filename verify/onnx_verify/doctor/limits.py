"""What the doctor does not try. To reach one of these limits is no fault of the model."""

from ..common.findings import Finding, Stop
from ..common.lessons import DOCTOR

MAX_INPUT_BYTES = 2**30
MAX_NODES = 30_000
MAX_NESTING = 12
MAX_ATTEMPTS = 400  # runs in one search for sizes that work
MAX_ITERATIONS = 200  # of a Loop or Scan, when its body is searched for a wrong node


def require_within(where: str, what: str, amount: float, limit: int) -> None:
    if amount > limit:
        message = f"Too large to examine: {amount:,.0f} {what}, and the limit is {limit:,}."
        raise Stop(Finding("note", where, message, "Examine a smaller version or a part.", DOCTOR))

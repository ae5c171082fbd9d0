"""What the doctor refuses to try. Each limit is well above the models that people deploy."""

from .report import FORMAT, Finding, Stop

MAX_INPUT_BYTES = 2**30
MAX_NODES = 30_000
MAX_NESTING = 12
MEMORY_SHARE = 0.75  # of the memory that is free when the child process starts


def require_within(where: str, what: str, amount: float, limit: int) -> None:
    if amount > limit:
        message = f"Too large to examine: {amount:,.0f} {what}, and the limit is {limit:,}."
        raise Stop(Finding("fault", where, message, "Examine a smaller version or a part.", FORMAT))

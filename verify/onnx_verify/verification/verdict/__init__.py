"""The `ledger` of examinations, the `trouble` that can stop one, and the `result` for the user."""

"""What the module does in PyTorch, before any export. Start reading at `truth`.

truth             The right outputs, and whether they can tell a wrong file from a right one.
repeated_calls    Does it draw random numbers, or remember earlier calls?
state_reads       Does any output read a state that keeps changing?
argument_writes   Does it store a result in one of its arguments?
"""

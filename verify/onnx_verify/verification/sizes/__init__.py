"""Is the file right at sizes that were not given? Start reading at `probing`.

    probing      Test each assumption from its other side.
    refusals     Learn which sizes the module refuses, from a trace or by `thresholds`.
    paths        Trace each new path through the code, and queue its assumptions.
    space        What those three share.

Their tools:

    tracing      The conditions on sizes that a model meets on one path through its code.
    search       Find sizes that break one condition and keep those before it.
    resizing     Make inputs of those sizes from the given ones.
"""

"""What the user gave.

settings     The settings, each tested for its type.
cases        The inputs as named tensors. `nesting` gets them out of lists and dicts.
limits       The sizes that the folder refuses. Each is one of the `conditions` on sizes.
"""

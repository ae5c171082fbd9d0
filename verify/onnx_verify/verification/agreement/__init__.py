"""Does the file give the module's outputs? Start reading at `given_inputs`.

given_inputs   The step itself: convert the file, and run each version on the user's inputs.
judging        Whether they differ: by atol, or by `rounding`, the default tolerance.
closeness      With the setting `lossy`, the user's `quality` decides instead.
wrong_values   Where in the tensor they differ. `ties` first puts equal scores in order.
diagnosis      Why they differ: the line, or the runtime, that is at fault.
slow_nodes     A node that makes one runtime far slower than the other.
"""

"""From the module, or from a given file, to an ONNX file of ours. Start reading at `obtaining`.

obtaining      The step itself: export the module, or adopt the given file.
exporting      The call of the exporter, and what is kept of it.
rewrites       The calls that are exported as one of their `equivalents`.
windows        Those for pooling, and `spectra` those for the Fourier transform.
recorder       What the exporter decides from sizes and values, and at which line.
draft          After a failed export, find every line that is in the way.
observing      What only an ordinary call shows, such as an error that is caught.
known_causes   An error or a decision of the exporter, in plain words.
lookups        Where the graph reads a table with an index from the inputs.
mending        Get the exporter past its own faults. `recurrent` has those with an LSTM or a GRU.
"""

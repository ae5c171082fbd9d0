"""Examine an ONNX or OpenVINO IR file. The course's docs/doctor.md says what it finds.

Start reading at `examination`. It takes three steps:

    admission/    Is it a whole, valid model, and does each runtime load it?
    trials/       Does it run, also at other sizes and in other batches?
    conclusion/   Are its outputs finite, and the same everywhere?

Their tools, of which each uses only those below it:

    causes/       Why not? One list of causes for each kind of symptom.
    probes/       Make up inputs, try other sizes, and run parts of the graph.
    patient       What is known about the model.
    running/      Run it in the child process.
    limits, naming, queries, report, tolerance
"""

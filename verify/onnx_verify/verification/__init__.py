"""Take a module to a folder that gives its answers. docs/verify.md says what is tested.

Start reading at `ledger`, and then at `routine`. Its steps, in order:

    in_pytorch             The truth, and what one call cannot show (behaviour, reads, arguments).
    exporting, draft       Export it. If that fails, find every line that is in the way.
    comparing, blame       Run the file in both runtimes. If it differs, find the line.
    sizes/                 Test each assumption about sizes from its other side.
    lookups, tables        Make the folder refuse an index outside a table.
    lossy, quality, speed  Time each version, and choose the fastest that is good enough.
    shipping, folder       Write the folder, whose script is ../run_model.py.
    checking               Or test a folder that was written earlier.

The processes:

    command, examiner      The command's two. Only the second one runs the user's code.
    watchdog, trouble      Limits on that code, and failures that are not the model's.
    worker                 The runtimes' own.

The tools:

    settings, cases, values         What the user gave, as named tensors.
    calling, snapshot               Call the user's code, and undo what that changed.
    decisions                       What the exporter decided from sizes and values.
    rounding, differences           How far outputs may differ, and where they do.
    causes, advice, lines, result   A finding in plain words, its line, and the report.
"""

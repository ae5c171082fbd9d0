"""Take a module to a folder that gives its answers. The course's docs/verify.md says how.

Start reading at `verdict/ledger`, and then at `routine`, which takes these steps in order:

    preparation   Can the folder be written, are the inputs usable, and can we watch the exporter?
    behaviour/    Get the right outputs from PyTorch, and find what one call cannot show.
    export/       Export the module. If that fails, find every line that is in the way.
    agreement/    Run the file in both runtimes. If it differs, find the line.
    sizes/        Try sizes that break each assumption which the exporter has made.
    indices       Make the folder refuse an index outside a table.
    versions/     Make faster versions, time each, and choose the fastest that is good enough.
    folder/       Write the folder, or test one that was written earlier.

What the steps stand on:

    job           All that they share during one run.
    user_code/    Call the user's code within limits, and undo what it changed.
    given/        What the user gave: each setting, the inputs, and the limits on their sizes.
    verdict/      The ledger, which lists each test with its outcome, and the report made from it.
    worker        The tasks of the child process, in which the runtimes run.
    building      How that process makes each faster version.

`command/` wraps the routine in a second process, so that the command outlives the user's code.
"""

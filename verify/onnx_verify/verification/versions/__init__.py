"""Make the faster versions that an expert would try, test and time each, and choose one.

layers      What the graph is made of. That says which versions cannot help.
recipes     Each version, and what it needs.
admission   Whether a version may be shipped.
batches     Whether an answer depends on the rest of its batch.
speed       The race, and the choice.
table       The race in the report.
"""

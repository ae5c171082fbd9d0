"""What `verify` and the doctor share. It knows neither of them, and needs no PyTorch.

findings, lessons, lines, report     What is found, who teaches it, where it is, how it is told.
child, serving, processes, machine   The process for the runtimes, and this machine's limits.
runtimes                             Their names, and the settings that make them comparable.
comparison, experiments              Compare arrays, resize them, and search for a boundary.
timing, graphs, messages, saving     Time calls, read a graph, handle errors, write a file.
"""

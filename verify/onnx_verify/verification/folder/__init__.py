"""The folder that the user ships. Its script is a copy of `run_model`.

packing     What a release holds: its files and its manifest.
shipping    The last step of a run, which adds the script and the report.
storage     Replace a folder's release whole or not at all.
freshness   `--check`: is a folder still that of today's model?
"""

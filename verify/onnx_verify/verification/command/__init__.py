"""The `supervisor` starts the `examiner`, which runs the `settings_file` and then the routine."""

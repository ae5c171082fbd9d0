"""Run a model in a child process, so that a crash or a hang cannot reach the caller."""

"""`calling` calls the user's code, a `watchdog` limits it, and a `snapshot` undoes its changes."""

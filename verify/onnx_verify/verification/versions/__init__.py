"""The ways to run the model: `lossy` admits one by its quality, and `speed` chooses."""

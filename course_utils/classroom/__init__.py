"""What surrounds the chapters: the workspace, JupyterLab, progress and grading."""

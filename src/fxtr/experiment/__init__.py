"""Steps, workflows, signatures and handles: builds a graph and runs nothing."""

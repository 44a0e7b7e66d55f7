"""Run independent jobs in this process, or on a Ray cluster."""

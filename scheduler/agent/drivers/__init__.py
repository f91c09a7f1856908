"""The ways to run a guest. Each implements `base.Driver`."""

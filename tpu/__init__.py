"""Launches and manages runs on Cloud TPU VMs, through gcloud. This package does not import JAX."""

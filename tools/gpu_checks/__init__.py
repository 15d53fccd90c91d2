"""The steps of `tools/gpu_report`, and what runs them."""

"""The samplers: one in this process, and a vLLM server."""

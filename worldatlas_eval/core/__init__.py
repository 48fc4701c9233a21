"""Errors, records, config and the registries. It imports nothing else of ours."""

"""Exports successful episodes as data for supervised fine-tuning."""

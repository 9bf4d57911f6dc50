"""The jobs on whole task sets, which need snapshots or a model beside the task file."""

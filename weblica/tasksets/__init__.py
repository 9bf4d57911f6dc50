"""Jobs on whole task sets: import, statistics, splits and rubrics. They may need snapshots or a model."""

"""Long jobs that keep the tasks which can be completed offline."""

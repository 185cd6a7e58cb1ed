"""The rates that suit a job."""

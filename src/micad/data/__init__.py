"""What a record is: its key within its feed."""

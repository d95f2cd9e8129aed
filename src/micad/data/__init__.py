"""What a record is: its key within its feed, and the roles of its columns."""

"""What an auditor asks of a table beside the queue: named tests, a sample and working papers."""

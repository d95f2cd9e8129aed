"""The stages. Each is a task with typed arguments and a typed result, which `flows/` calls."""

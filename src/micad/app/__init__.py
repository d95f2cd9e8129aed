"""The review app: server-rendered pages over the workspace's database."""

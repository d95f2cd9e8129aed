"""One named task a stage. Each reads files and writes files; flows/ has their order."""

"""Turn users' files into typed, validated records."""

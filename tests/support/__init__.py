"""What the test suites share. docs/testing.md is the manual."""

"""The pure decisions about workflows."""

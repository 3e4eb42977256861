"""The tiering policy, which picks a group's tier from its workers' loads. Start with `choose`."""

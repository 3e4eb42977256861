"""The planner's pure decision. Start with `plan`, which calls the other modules in order."""

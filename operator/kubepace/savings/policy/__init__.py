"""The pure changes to a SavingsReport's status. Each can be repeated without counting twice."""

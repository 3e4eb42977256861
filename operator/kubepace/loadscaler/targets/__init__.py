"""The things that a LoadScaler can scale. Start with `base`, then `kubernetes` or `marathon`."""

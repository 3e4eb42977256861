"""The operator's read-only status page, rendered with Jinja2. Start at `server`."""

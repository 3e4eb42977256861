"""Pure decisions: a snapshot and the time go in, an explained answer comes out."""

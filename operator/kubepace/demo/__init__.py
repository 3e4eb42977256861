"""`kubepace demo`: one program, run three ways on a throwaway cluster. Start with `run`."""

"""The demo: one program, run three ways on a throwaway cluster."""

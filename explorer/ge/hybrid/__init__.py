"""The hybrid executor, which runs graphs whose shapes are known only at run time."""

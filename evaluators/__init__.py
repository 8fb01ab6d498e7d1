"""The built-in rules. They load through the same entry point as any package's."""

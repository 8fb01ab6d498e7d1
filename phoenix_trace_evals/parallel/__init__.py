"""The same evaluation, on several processes or machines."""

"""The span frame, and a reader for each file format.

`frame` reads any span dataframe, and `names` has its columns. `formats` turns one file into `rows` of spans, by way of
a `transcript` if it is an agent's log: add a format there. `files` is the source that takes a `listing` of `locations`
and `folders`, reads them into `tables`, and regroups their spans into whole traces by `batching`.
"""
